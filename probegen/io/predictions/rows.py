"""Serialization of predictions on a probe set, with only the fields that scoring reads."""

from collections.abc import Iterator
from typing import Any

from probegen.io.predictions.probe_set import Predictions


def to_prediction_rows(predictions: Predictions) -> Iterator[dict[str, Any]]:
    """Yield one row for each variant in `predictions`."""
    for variant_id, text in predictions.texts.items():
        optional_fields = {
            "time": predictions.times.get(variant_id),
            "truncated": variant_id in predictions.truncated or None,
            "likelihoods": predictions.likelihoods.get(variant_id),
        }
        present_fields = {k: v for k, v in optional_fields.items() if v is not None}
        yield {"id": variant_id, "pred_text": text} | present_fields
