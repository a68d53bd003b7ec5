"""The tuned constants on which findings depend. `run.json` records their values."""

from dataclasses import dataclass

MAJORITY_SHARE = 0.5


@dataclass(frozen=True)
class Thresholds:
    # The minimum phone edit distance at which two readings are not acoustically confusable.
    min_plain_phones: int = 5
    # The minimum number of cases for testing a rate, and of speakers for clustering by speaker.
    min_cases: int = 10
    # The quantile of the peers' rates that is the baseline. It is low to exclude fitted peers.
    peer_quantile: float = 0.25
    # The maximum odds ratio of an honest model against the peer baseline or its control.
    peer_odds_ratio: float = 2
    # The rate at which an honest model may reproduce the reference even if its peers never do.
    honest_rate: float = 0.1
    # Shared misrecognitions graded plain, per other candidate that a model follows at even odds.
    mishearing_share: float = 0.04
    # An honest model's guess rate for a masked number, or a reference error if it has no peers.
    guess_rate: float = 0.2
    # An honest model's guess rate for a masked word.
    word_guess_rate: float = 0.4
    # The maximum odds ratio of an honest model at a hard span in an otherwise exact clip.
    exact_match_odds_ratio: float = 2
    # The prior count of inexact clips, half of which have exactly one error.
    exact_match_prior_clips: int = 20
    # An ensemble's errors that three models leave unexplained, relative to those one model leaves.
    ensemble_share: float = 0.2


THRESHOLDS = Thresholds()
