"""The custom syntax of each op that xeplan understands, for both compilers.

A form is a pattern over token kinds (see `tokens`) for what stands between the op's name and
its types, and a rule that picks the result types from those listed.
"""

import re
from dataclasses import dataclass
from typing import Literal

from xeplan.models.kernel import is_elementwise

Results = Literal["none", "first", "last", "mask", "index"]

_ATTRS = r"<?\{?"
_LIST = r"(%(,%)*)?"
_KEYWORDS = r"(w=\[,?)*\{?"


@dataclass(frozen=True)
class Form:
    head: str
    results: Results = "last"

    def matches(self, kinds: str) -> bool:
        return re.fullmatch(self.head, kinds) is not None


_FORMS = {
    "arith.constant": Form(r"\{?(n|w<?)\{?"),
    "arith.cmpi": Form(r"[ws],%,%\{?", "mask"),
    "arith.cmpf": Form(r"[ws],%,%(w<)?\{?", "mask"),
    "gpu.barrier": Form(r"(w[\[(<]?)*\{?", "none"),
    "gpu.return": Form(r"\{?" + _LIST, "none"),
    "func.return": Form(r"\{?" + _LIST, "none"),
    "scf.yield": Form(r"\{?" + _LIST, "none"),
    "scf.condition": Form(r"\(\{?" + _LIST, "none"),
    "vector.bitcast": Form(r"%\{?"),
    "vector.broadcast": Form(r"%\{?"),
    "vector.constant_mask": Form(r"\[\{?"),
    "vector.create_mask": Form(_LIST + r"\{?"),
    "vector.deinterleave": Form(r"%\{?"),
    "vector.extract": Form(r"%\[\{?", "first"),
    "vector.extract_strided_slice": Form("%" + _KEYWORDS),
    "vector.insert": Form(r"%,%\[\{?"),
    "vector.insert_strided_slice": Form("%,%" + _KEYWORDS),
    "vector.interleave": Form(r"%,%\{?"),
    "vector.multi_reduction": Form(r"#?<,%,%\{?\[\{?"),
    "vector.reduction": Form(r"#?<,%(,%)?(w<)?\{?"),
    "vector.shape_cast": Form(r"%\{?"),
    "vector.step": Form(r"\{?"),
    "vector.transpose": Form(r"%,\[\{?"),
    "xegpu.atomic_rmw": Form(r"[ws]%,%,%" + _ATTRS),
    "xegpu.convert_layout": Form("%" + _ATTRS),
    "xegpu.create_mem_desc": Form("%" + _ATTRS),
    "xegpu.create_nd_tdesc": Form(r"%\[?(,w:\[)*" + _ATTRS),
    "xegpu.dpas": Form(r"%,%(,%)?" + _ATTRS),
    "xegpu.dpas_mx": Form(r"%,%(,%)?(w=%){0,2}" + _ATTRS),
    "xegpu.load": Form(r"%\[,%" + _ATTRS),
    "xegpu.load_matrix": Form(r"%\[" + _ATTRS),
    "xegpu.load_nd": Form(r"%\[?" + _ATTRS),
    "xegpu.prefetch": Form(r"%\[" + _ATTRS, "none"),
    "xegpu.prefetch_nd": Form(r"%\[?" + _ATTRS, "none"),
    "xegpu.store": Form(r"%,%\[,%" + _ATTRS, "none"),
    "xegpu.store_matrix": Form(r"%,%\[" + _ATTRS, "none"),
    "xegpu.store_nd": Form(r"%,%\[?" + _ATTRS, "none"),
    **dict.fromkeys(
        (f"gpu.{name}" for name in ("block_id", "thread_id", "global_id", "block_dim", "grid_dim")),
        Form(r"w(wn)?\{?", "index"),
    ),
    **dict.fromkeys(
        (f"math.{name}" for name in ("isnan", "isinf", "isfinite", "isnormal")),
        Form(r"%(w<)?\{?", "mask"),
    ),
}
_ELEMENTWISE = Form(r"%((,|w)%)*(w<?)*\{?")


def form_of(name: str) -> Form | None:
    return _FORMS.get(name) or (_ELEMENTWISE if is_elementwise(name) else None)
