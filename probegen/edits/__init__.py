"""The built-in edits. To add an edit, subclass `Edit` in a module and import the class here."""

from probegen.core.extensions import Registry
from probegen.edits.base import Edit as Edit
from probegen.edits.channel import Codec as Codec
from probegen.edits.channel import Gain as Gain
from probegen.edits.channel import Noise as Noise
from probegen.edits.channel import Reverb as Reverb
from probegen.edits.channel import Speed as Speed
from probegen.edits.crop import Crop as Crop
from probegen.edits.interventions import Attend as Attend
from probegen.edits.interventions import Patch as Patch
from probegen.edits.interventions import Steer as Steer
from probegen.edits.interventions import Translate as Translate
from probegen.edits.revoice import Revoice as Revoice
from probegen.edits.silence import CutTail as CutTail
from probegen.edits.silence import Silence as Silence
from probegen.edits.spectrum import BandPass as BandPass
from probegen.edits.spectrum import Pitch as Pitch
from probegen.edits.spectrum import Rechannel as Rechannel
from probegen.edits.splice import Append as Append
from probegen.edits.splice import Prepend as Prepend

EDITS = Registry[type[Edit]].from_module("edit", Edit, globals())
