"""The Montreal Forced Aligner (MFA), run as one subprocess for a whole corpus."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from probegen.alignment.base import Aligner, AlignmentRequest, AlignmentResult
from probegen.alignment.model_language import validate_mfa_model
from probegen.alignment.sphinx import SphinxAligner
from probegen.core.errors import InputError, Skip, WorkError
from probegen.core.samples import to_samples
from probegen.core.transcript import Span
from probegen.io.audio.files import encode_wav
from probegen.io.cache import Cache
from probegen.io.corpora.word_times import TimedWord, read_textgrid
from probegen.languages import get_language
from probegen.text.matching import find_matched_span, match_tokens

_CLIPS_PER_JOB = 50  # MFA crashes if it drops every file of a job, so each job gets many


class MfaAligner(Aligner):
    has_slow_startup = True

    def __init__(self, acoustic_model: str, dictionary: str, language: str, cache: Cache) -> None:
        for model in (acoustic_model, dictionary):
            validate_mfa_model(model, language)
        executable = shutil.which(os.environ.get("PROBEGEN_MFA") or "mfa")
        if executable is None:
            raise InputError(
                "The executable mfa was not found on PATH or at PROBEGEN_MFA. To install it, run: "
                "conda install -c conda-forge montreal-forced-aligner"
            )
        self._executable = Path(executable).absolute()
        self._models, self._language, self._cache = (dictionary, acoustic_model), language, cache
        self._sphinx_aligner = SphinxAligner(language)

    def get_fingerprint(self) -> object:
        models = [self._cache.digest_tree(Path(m)) if Path(m).exists() else m for m in self._models]
        package_files = self._executable.parents[1].glob("conda-meta/montreal-forced-aligner-*")
        return ["mfa", 1, models, [path.name for path in package_files]]

    def align(self, requests: Iterable[AlignmentRequest]) -> Iterator[AlignmentResult | Skip]:
        with tempfile.TemporaryDirectory() as root:
            readings_by_clip = []
            for index, request in enumerate(requests):
                # MFA adapts to the speaker of each directory. With one directory per clip, the
                # word times do not depend on the other clips in the call.
                audio_path = Path(root, f"corpus/{index}/{index}.wav")
                audio_path.parent.mkdir(parents=True)
                audio_path.write_bytes(encode_wav(request.samples))
                readings_by_clip.append(readings := self._select_readings(request))
                audio_path.with_suffix(".lab").write_text(" ".join(readings), "utf-8")
            if readings_by_clip:
                self._run_mfa(Path(root), len(readings_by_clip))
            for index, readings in enumerate(readings_by_clip):
                if (path := Path(root, f"aligned/{index}/{index}.TextGrid")).is_file():
                    yield _match_timed_words(read_textgrid(path), readings, self._language)
                else:
                    yield Skip("MFA dropped the clip because it found no alignment")

    def _select_readings(self, request: AlignmentRequest) -> list[str]:
        """Return one reading per word of `request`. PocketSphinx selects those of numerals."""
        readings = [word.readings[0] for word in request.words]
        has_alternatives = any(len(word.readings) > 1 for word in request.words)
        if has_alternatives and get_language(self._language).can_be_pronounced:
            result = self._sphinx_aligner.align_clip(request)
            if isinstance(result, AlignmentResult):
                for index, (reading, _) in result.words.items():
                    readings[index] = reading
        return readings

    def _run_mfa(self, root: Path, clip_count: int) -> None:
        """Align the clips in `root`/corpus, and write their TextGrids to `root`/aligned."""
        search_path = f"{self._executable.parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PATH": search_path}
        if all(Path(model).exists() for model in self._models):  # names need the user's MFA root
            environment["MFA_ROOT_DIR"] = str(root / "work")
        job_count = min(os.cpu_count() or 1, 1 + clip_count // _CLIPS_PER_JOB)
        arguments = ["align", root / "corpus", *self._models, root / "aligned", "--clean"]
        arguments += ["--temporary_directory", root / "work", "--num_jobs", job_count, "--quiet"]
        command = list(map(str, [self._executable, *arguments]))
        process = subprocess.run(
            command, env=environment, capture_output=True, text=True, check=False
        )
        output = process.stdout + process.stderr
        if process.returncode and "NoAlignmentsError" not in output:
            last_lines = "\n".join(output.strip().splitlines()[-12:])
            raise WorkError(f"MFA failed with exit code {process.returncode}:\n{last_lines}")


def _match_timed_words(
    timed_words: Sequence[TimedWord], readings: list[str], language: str
) -> AlignmentResult:
    expected_words = [part for reading in readings for part in reading.split()]
    mfa_words = [word.word for word in timed_words]
    if len(mfa_words) == len(expected_words):  # match by position: MFA writes `<unk>` for OOV words
        mfa_words = expected_words
    runs = match_tokens(expected_words, mfa_words, language)
    words, token_span = {}, Span(0, 0)
    for index, reading in enumerate(readings):
        token_span = Span(token_span.end, token_span.end + len(reading.split()))
        if token_span.length and (match := find_matched_span(runs, token_span)):
            start, end = timed_words[match.start].start, timed_words[match.end - 1].end
            words[index] = (reading, Span(to_samples(start), to_samples(end)))
    return AlignmentResult(words)
