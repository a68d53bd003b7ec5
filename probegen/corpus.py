"""Public functions that build corpora: `cut` segments recordings, and `split` holds out clips."""

from probegen.tools.cutting import cut
from probegen.tools.splitting import split

__all__ = ["cut", "split"]
