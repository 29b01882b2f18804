"use strict";
// Ownership, from the axes of models/tiling.py. Along a dimension, a coordinate has the digits
// lane_data | lane | ... up to inst | ... up to sg_data | subgroup | round.

const LANES = 16;
const div = (a, b) => Math.floor(a / b);
const product = (sizes) => sizes.reduce((a, b) => a * b, 1);
const rowMajor = (at, sizes) => at.reduce((index, x, d) => index * sizes[d] + x, 0);

// The ids below `count` whose digit in each dimension is that of the element.
function holders(axes, grid, count, at) {
  const holds = (id) =>
    axes.every((axis, d) => {
      const parts = axis[`${grid}_count`];
      return div(id, axis[`${grid}_stride`]) % parts === div(at[d], axis[`${grid}_data`]) % parts;
    });
  return Array.from({ length: count }, (_, id) => id).filter(holds);
}

// A coordinate without its owner's digit: its place among what that owner holds.
const local = (x, parts, run) => div(x, parts * run) * run + (x % run);

function locate(value, { axes }, at) {
  const [first, end] = value.ids;
  const held = axes.map((axis, d) => local(at[d], axis.sg_count, axis.sg_data));
  const tiles = axes.map((axis, d) => value.shape[d] / axis.sg_count / axis.inst);
  const inTile = axes.map((axis, d) => held[d] % axis.inst);
  const fragment = axes.map((axis) => axis.inst / axis.lane_count);
  const inFragment = axes.map((axis, d) => local(inTile[d], axis.lane_count, axis.lane_data));
  return {
    subgroups: holders(axes, "sg", end - first, at).map((id) => id + first),
    tile: rowMajor(axes.map((axis, d) => div(held[d], axis.inst)), tiles),
    tiles: product(tiles),
    lanes: holders(axes, "lane", LANES, inTile),
    register: rowMajor(inFragment, fragment),
    registers: product(fragment),
  };
}

// `5`, `0-3` or `0, 4, 8, 12`.
function idSet(ids) {
  const runs = [];
  for (const id of ids) {
    if (runs.length && runs.at(-1)[1] === id - 1) runs.at(-1)[1] = id;
    else runs.push([id, id]);
  }
  return runs.map(([a, b]) => (a === b ? `${a}` : `${a}-${b}`)).join(", ");
}
