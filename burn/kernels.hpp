#pragma once

#include <cstddef>

namespace rocport::burn {

// The items of a work-group, in every kernel. All of AMD's GPUs allow this many.
constexpr std::size_t kGroupItems = 256;
// The side of the square of a product that one work-group computes.
constexpr std::size_t kTile = 64;

// OpenCL C 1.2. Its build defines GROUP_ITEMS, TILE and STRETCH_WORDS.
constexpr const char* kKernels = R"(
#define GROUP __attribute__((reqd_work_group_size(GROUP_ITEMS, 1, 1)))
#define DEPTH 16

// A value that no product can have leaves a mark far beyond the range of the totals.
long exactly(float value) {
  return fabs(value) < 16777216.0f && value == rint(value) ? (long)(int)value : 1L << 55;
}

// Adds (turn + 1) times left * right to the totals, with the rows moved up by `turn`. `left` is stored by columns.
// Each item computes a square of 4 by 4.
kernel GROUP void multiply(global const float* left, global const float* right, global ulong* totals, uint order,
                           uint turn) {
  local float4 lefts[DEPTH][TILE / 4], rights[DEPTH][TILE / 4];
  const uint x = get_local_id(0) % DEPTH, y = get_local_id(0) / DEPTH;
  const uint top = get_group_id(0) / (order / TILE) * TILE, side = get_group_id(0) % (order / TILE) * TILE;
  const uint4 rows = ((uint4)(top + 4 * x + turn) + (uint4)(0, 1, 2, 3)) & (order - 1);
  float4 sums[4] = {(float4)(0), (float4)(0), (float4)(0), (float4)(0)};
  for (uint k = 0; k < order; k += DEPTH) {
    global const float* column = left + (k + y) * order;
    lefts[y][x] = (float4)(column[rows.x], column[rows.y], column[rows.z], column[rows.w]);
    rights[y][x] = vload4(x, right + (k + y) * order + side);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint step = 0; step < DEPTH; ++step) {
      const float4 a = lefts[step][y], b = rights[step][x];
      sums[0] += a.x * b;
      sums[1] += a.y * b;
      sums[2] += a.z * b;
      sums[3] += a.w * b;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  for (uint row = 0; row < 4; ++row) {
    global ulong* place = totals + (top + 4 * y + row) * order + side;
    const float4 sum = sums[row];
    const ulong4 values = as_ulong4((long4)(exactly(sum.x), exactly(sum.y), exactly(sum.z), exactly(sum.w)));
    vstore4(values * (ulong)(turn + 1) + (turn == 0 ? (ulong4)(0) : vload4(x, place)), x, place);
  }
}

// In these two, each work-group has one stretch of the block.
kernel GROUP void fill(global ulong* words, ulong base, ulong stride) {
  const uint begin = get_group_id(0) * STRETCH_WORDS;
  for (uint at = begin + get_local_id(0); at < begin + STRETCH_WORDS; at += GROUP_ITEMS) words[at] = base + at * stride;
}

// Writes a Digest of patterns.hpp.
kernel GROUP void inspect(global const ulong* words, ulong base, ulong stride, ulong salt, global ulong* digests) {
  local ulong sums[GROUP_ITEMS], flips[GROUP_ITEMS];
  local uint counts[GROUP_ITEMS];
  const uint item = get_local_id(0), begin = get_group_id(0) * STRETCH_WORDS;
  ulong sum = 0, flipped = 0;
  uint wrong = 0;
  for (uint at = begin + item; at < begin + STRETCH_WORDS; at += GROUP_ITEMS) {
    const ulong word = words[at], difference = word ^ (base + at * stride);
    sum += word;
    flipped |= difference;
    wrong += difference != 0;
  }
  sums[item] = sum;
  flips[item] = flipped;
  counts[item] = wrong;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (item == 0) {
    for (uint other = 1; other < GROUP_ITEMS; ++other) {
      sum += sums[other];
      flipped |= flips[other];
      wrong += counts[other];
    }
    vstore3((ulong3)(sum + salt, (ulong)wrong, flipped), get_group_id(0), digests);
  }
}
)";

}  // namespace rocport::burn
