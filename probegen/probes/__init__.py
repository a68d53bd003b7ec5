"""The probe registry. A built-in probe is a `Probe` subclass that is imported here."""

from probegen.core.extensions import Registry
from probegen.probes.base import Probe as Probe
from probegen.probes.masked.probe import MaskedProbe as MaskedProbe
from probegen.probes.masked.targets import MaskedEnding as MaskedEnding
from probegen.probes.masked.targets import MaskedName as MaskedName
from probegen.probes.masked.targets import MaskedNumber as MaskedNumber
from probegen.probes.masked.targets import MaskedWord as MaskedWord
from probegen.probes.reference_error.probe import ReferenceErrors as ReferenceErrors
from probegen.probes.spelling.probe import Spelling as Spelling
from probegen.probes.watermark.probe import Marks as Marks
from probegen.stats.metrics import Metric as Metric

PROBES = Registry[type[Probe]].from_module("probe", Probe, globals())
