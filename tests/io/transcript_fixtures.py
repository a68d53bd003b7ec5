"""Builders of subtitles and speech API responses for the transcript tests."""

from itertools import accumulate

from support import TESTS_DIRECTORY

CASES_DIRECTORY = TESTS_DIRECTORY / "cases/predictions"
SENTENCE = "We voted, then left."
SEGMENTS = ("We voted,", "then left.")
TOKENS = ("We", "voted", ",", "then", "left", ".")


def build_alternatives(key, text):
    return {"alternatives": [{key: text}, {key: "second best"}]}


def build_google_results(texts, **fields):
    return [build_alternatives("transcript", text) | fields for text in texts]


def build_multichannel_responses(*texts):
    """Return each vendor's response for a recording with one channel per item of `texts`."""
    channels = list(enumerate(texts))
    words = [(index, word) for index, text in channels for word in text.split()]
    aws_channels = [
        {"items": [build_alternatives("content", word) for word in text.split()]} for text in texts
    ]
    return {
        "assemblyai": {"id": "7f", "status": "completed", "audio_url": "a", "text": " ".join(texts)}
        | {"words": [{"text": word, "channel": str(index + 1)} for index, word in words]},
        "deepgram": {"results": {"channels": build_google_results(texts)}},
        "aws": {
            "results": {
                "transcripts": [{"transcript": " ".join(texts)}],
                "channel_labels": {"channels": aws_channels},
            }
        },
        "azure-batch": {
            "combinedRecognizedPhrases": [{"channel": i, "display": t} for i, t in channels]
        },
        "azure-fast": {"combinedPhrases": [{"channel": i, "text": t} for i, t in channels]},
        "elevenlabs": {"transcripts": [{"channel_index": i, "text": t} for i, t in channels]},
        "google": {
            "results": [build_google_results([t], channelTag=i + 1)[0] for i, t in channels]
        },
        "speechmatics": {
            "results": [build_alternatives("content", w) | {"channel": f"c{i}"} for i, w in words]
        },
    }


RESPONSES = {
    "openai": {"task": "transcribe", "text": SENTENCE, "segments": [{"id": 0, "text": SENTENCE}]},
    "whisperx": {"segments": [{"text": " We voted,"}, {"text": "then left."}]},
    "whisper.cpp": {"transcription": [{"text": " We voted, th"}, {"text": "en left."}]},
    "whisper.cpp-stripped": {"transcription": [{"text": text} for text in SEGMENTS]},
    "assemblyai": {"id": "7f", "status": "completed", "audio_url": "a", "text": SENTENCE}
    | {"words": [{"text": "We", "channel": None}], "utterances": None},
    "aws": {"jobName": "a", "status": "COMPLETED"}
    | {"results": {"transcripts": [{"transcript": SENTENCE}], "items": []}},
    "azure-simple": {"RecognitionStatus": "Success", "DisplayText": SENTENCE},
    "azure-detailed": {"RecognitionStatus": "Success"}
    | {"NBest": [{"Display": SENTENCE}, {"Display": "second best"}]},
    "elevenlabs": {"language_code": "en", "text": SENTENCE, "words": [{"text": "We"}]},
    "google-operation": {"done": True, "response": {"results": build_google_results(SEGMENTS)}},
    "google-diarized": {
        "results": [
            *build_google_results(SEGMENTS),
            {"alternatives": [{"words": [{"word": "We"}]}]},
        ]
    },
    "rev": {
        "monologues": [
            {"speaker": 0, "elements": [{"value": value} for value in ("We", " ", "voted", ",")]},
            {"speaker": 1, "elements": [{"value": value} for value in ("then", "left", ".")]},
        ]
    },
    "speechmatics": {"format": "2.9", "job": {"id": "a"}}
    | {"results": [build_alternatives("content", token) for token in TOKENS]},
    "vosk": build_alternatives("text", SENTENCE),
    "id-and-text": {"id": "u1", "text": SENTENCE},
    "numbered-segments": [{"id": i, "start": i, "text": text} for i, text in enumerate(SEGMENTS)],
    "chunks": {"chunks": [{"timestamp": [i, None], "text": t} for i, t in enumerate(SEGMENTS)]},
}


def format_subtitles(texts, suffix=".vtt", durations=None):
    """Return contiguous cues with `texts`. `durations` are in milliseconds."""

    def format_time(time):
        seconds = f"{time % 60_000 / 1000:06.3f}".replace(".", "," if suffix == ".srt" else ".")
        return f"{time // 3_600_000:02}:{time // 60_000 % 60:02}:{seconds}"

    times = list(map(format_time, accumulate(durations or [500] * len(texts), initial=0)))
    cues = [f"{i + 1}\n{times[i]} --> {times[i + 1]}\n{text}\n\n" for i, text in enumerate(texts)]
    return ("WEBVTT\n\n" if suffix == ".vtt" else "") + "".join(cues)
