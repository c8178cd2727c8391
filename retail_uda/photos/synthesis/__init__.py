"""Pictures made by rule: hands, blur, cut-outs and store scenes."""

from typing import Literal

Level = Literal["O", "E", "M", "MP", "H"]
"""How much hand, blur and noise is added, in the NVC paper's names."""
