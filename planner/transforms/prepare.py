"""The transforms that a kernel needs whatever its layouts, in the order in which they run."""

from collections.abc import Callable
from dataclasses import replace

from xeplan.models.kernel import Kernel, Op
from xeplan.models.request import Setting
from xeplan.planner.transforms.accesses.forms import Form
from xeplan.planner.transforms.accesses.rewriting import Picks, with_accesses
from xeplan.planner.transforms.accumulator import with_accumulators
from xeplan.planner.transforms.arithmetic import with_lowerable_arithmetic
from xeplan.planner.transforms.atomics import with_single_atomics
from xeplan.planner.transforms.attributions import without_attributions
from xeplan.planner.transforms.casts import without_cast_chains, without_idle_casts
from xeplan.planner.transforms.contractions import without_contractions
from xeplan.planner.transforms.dead_code import without_dead_code
from xeplan.planner.transforms.dead_regions import without_dead_regions
from xeplan.planner.transforms.dynamic_shapes import with_shapes
from xeplan.planner.transforms.fallbacks import with_fallbacks
from xeplan.planner.transforms.folds import without_ignored_tiles
from xeplan.planner.transforms.llvm22_identities import with_identities
from xeplan.planner.transforms.llvm22_indices import with_index_casts
from xeplan.planner.transforms.loop_arguments import with_copied_arguments
from xeplan.planner.transforms.matrix_strides import with_matrix_strides
from xeplan.planner.transforms.orphans import without_orphans
from xeplan.planner.transforms.positions import without_casts_to_one, without_positions
from xeplan.planner.transforms.prefetch import with_prefetches
from xeplan.planner.transforms.reductions import without_empty_reductions
from xeplan.planner.transforms.scans import without_scans
from xeplan.planner.transforms.shuffles import without_shuffles
from xeplan.planner.transforms.slices import without_slices
from xeplan.planner.transforms.stand_ins import with_stand_ins
from xeplan.planner.transforms.static_metadata import with_constant_metadata
from xeplan.planner.transforms.vector_ops import with_distributable_ops


def prepare(kernel: Kernel, setting: Setting, picks: Picks, pinned: Callable[[Op], bool]) -> Kernel:
    places = frozenset((op.line, op.column) for op in kernel.ops if pinned(op) and not op.layouts())
    kernel = with_accesses(kernel, picks)
    if places:
        kernel = replace(kernel, source=kernel.as_read, pinned=places)
    if setting.compiler.propagates_layouts:
        kernel = with_matrix_strides(without_attributions(kernel))
        kernel = with_constant_metadata(kernel)
    kernel = without_ignored_tiles(without_empty_reductions(kernel), setting)
    kernel = without_dead_regions(kernel, setting)
    if not setting.compiler.dynamic_descriptors:
        kernel = with_shapes(kernel)
    if setting.rewrite:
        kernel = without_contractions(kernel, setting)
        kernel = without_scans(kernel, setting)
        kernel = without_shuffles(kernel)
        kernel = without_positions(kernel, setting)
        forms = ((choice.op, pick.form) for choice, pick in picks.items())
        blamed = {(op.line, op.column) for op, form in forms if form is Form.FALLBACK}
        kernel = without_slices(kernel, setting, blamed)
        kernel = with_distributable_ops(kernel, setting)
        kernel = with_fallbacks(kernel, setting, blamed)
        kernel = without_casts_to_one(kernel, setting)
        kernel = with_lowerable_arithmetic(kernel, setting)
        kernel = without_orphans(kernel)
        kernel = with_single_atomics(kernel, setting)
    if setting.compiler.propagates_layouts:
        kernel = without_cast_chains(without_idle_casts(kernel, setting), setting)
    kernel = without_dead_code(kernel, setting)
    kernel = with_stand_ins(kernel, setting)
    if setting.compiler.propagates_layouts:
        kernel = with_copied_arguments(kernel, setting)
    kernel = with_prefetches(kernel, setting)
    if setting.compiler.needs_accumulator:
        kernel = with_accumulators(kernel)
    if setting.compiler.warp_distribution:
        kernel = with_identities(with_index_casts(kernel))
    return kernel
