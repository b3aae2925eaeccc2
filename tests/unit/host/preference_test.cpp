#include "core/host/preference.hpp"

#include <cctype>

#include "tests/unit/cards.hpp"
#include "tests/unit/testing.hpp"

namespace rocport {
namespace {

// A letter for each GPU: w is whole, s a smaller whole one, p a partition and i integrated. A capital is occupied, and
// a dot after one means that a process has a little memory on it. Returns the indices that are chosen.
std::string chosen_of(std::string_view letters, std::size_t count, std::optional<std::size_t> required = {}) {
  std::vector<Gpu> gpus;
  gpus.reserve(letters.size());
  std::vector<Candidate> free;
  for (const char letter : letters) {
    if (letter == '.') {
      free.back().used_bytes = 4096;
      continue;
    }
    const int kind = std::tolower(letter);
    const auto index = static_cast<unsigned>(gpus.size());
    gpus.push_back({.index = index,
                    .pci_address = kind == 'p' ? "split" : std::to_string(index),
                    .partition = kind == 'p' ? std::optional(index) : std::nullopt,
                    // No two have quite the same size, and an APU's looks large.
                    .vram_bytes = (std::uint64_t{kind == 'w'   ? 64U
                                                 : kind == 'i' ? 96U
                                                               : 8U}
                                   << 30) -
                                  (index << 20),
                    .card = a_card({.unified_memory = kind == 'i'})});
    free.push_back({&gpus.back(), letter == kind ? 0 : std::uint64_t{index + 1} << 30});
  }
  if (required) free.erase(free.begin() + static_cast<std::ptrdiff_t>(*required));
  std::string indices;
  for (const Gpu* gpu : choose_gpus(free, count, required ? GpuSet{&gpus[*required]} : GpuSet())) {
    indices += std::to_string(gpu->index);
  }
  return indices;
}

TEST_CASE("idle GPUs come first, and then those with the least in use") {
  CHECK(chosen_of("Ww", 1) == "1");
  CHECK(chosen_of("Wi", 1) == "1");
  CHECK(chosen_of("WWWw", 2) == "03");
  CHECK(chosen_of("w.w", 1) == "1");
}

TEST_CASE("discrete and whole GPUs come first, even with a monitor on them") {
  CHECK(chosen_of("ipw", 1) == "2");
  CHECK(chosen_of("ip", 1) == "1");
  CHECK(chosen_of("iw.", 1) == "1");
  CHECK(chosen_of("ppppww", 2) == "45");
  CHECK(chosen_of("ppppsw", 2) == "45");
  CHECK(chosen_of("ipw", 2) == "12");
}

TEST_CASE("the GPUs of one grant are alike where they can be") {
  CHECK(chosen_of("wss", 2) == "12");
  CHECK(chosen_of("swsw", 2) == "13");
  CHECK(chosen_of("wpp", 2) == "12");
  CHECK(chosen_of("swsw", 2, 0) == "02");
  CHECK(chosen_of("swsw", 3) == "013");
  CHECK_FAILS(chosen_of("ww", 3), "only 2 are free");
}

}  // namespace
}  // namespace rocport
