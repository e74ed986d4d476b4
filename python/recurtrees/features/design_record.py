"""The saved keys of a regression's terms."""

from recurtrees.features.design import Coding, Terms
from recurtrees.storage.schema import Schema

CODING = Schema(Coding, "name levels typical has_missing flags_missing is_flag")
TERMS = Schema(Terms, "centre scale", codings=CODING)
