#include "burn/load.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "burn/kernels.hpp"
#include "burn/opencl.hpp"
#include "burn/patterns.hpp"
#include "burn/products.hpp"
#include "burn/scramble.hpp"

namespace rocport::burn {
namespace {

double seconds_taken(const auto& work) {
  const auto began = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
}

// A round fills the memory, multiplies while the pattern rests there, and then reads the pattern.
class Load {
 public:
  Load(const Supervisor& supervisor, const Device& device, const Layout& layout)
      : supervisor_(supervisor), layout_(layout), session_(device), totals_(std::size_t{layout.order} * layout.order) {
    supervisor_.step("compiling and loading the kernels");
    session_.build(kKernels, fmt::format("-cl-std=CL1.2 -DGROUP_ITEMS={} -DTILE={} -DSTRETCH_WORDS={}", kGroupItems,
                                         kTile, kStretchWords));
    multiply_ = session_.kernel("multiply");
    fill_ = session_.kernel("fill");
    inspect_ = session_.kernel("inspect");
    supervisor_.step("opening a queue");
    session_.open_queue();
    supervisor_.step("allocating memory");
    left_ = session_.buffer(totals_.size() * sizeof(float));
    right_ = session_.buffer(totals_.size() * sizeof(float));
    totals_buffer_ = session_.buffer(totals_.size() * sizeof(std::int64_t));
    digests_ = session_.buffer(layout.blocks.front() / kStretchBytes * sizeof(Digest));
    for (const std::uint64_t bytes : layout.blocks) {
      supervisor_.step("allocating memory");
      blocks_.push_back(session_.buffer(bytes));
    }
  }

  // The first round counts for its errors alone. Its time goes into mapping memory, and on some runtimes into
  // compiling.
  void warm_up(double product_seconds) {
    run_round(product_seconds);
    tally_.operations = tally_.product_seconds = tally_.bytes_moved = tally_.pattern_seconds = 0;
  }

  void run_for(double seconds, double product_seconds) {
    do {
      tally_.seconds += seconds_taken([&] { run_round(product_seconds); });
      supervisor_.send("tally", as_message(tally_));
    } while (tally_.seconds < seconds);
  }

 private:
  void run_round(double product_seconds) {
    const Pattern pattern = pattern_of_round(seed_, tally_.rounds);
    fill_memory(pattern);
    multiply(product_seconds);
    inspect_memory(pattern);
    read_sample(pattern);
    ++tally_.rounds;
  }

  void fill_memory(Pattern pattern) {
    for_each_block("filling memory", [&](const Handle& block, std::uint64_t begin, std::uint64_t stretches) {
      session_.launch(fill_, stretches, kGroupItems, {block, pattern.word(begin), pattern.stride});
      session_.finish();
    });
  }

  void inspect_memory(Pattern pattern) {
    for_each_block("reading memory", [&](const Handle& block, std::uint64_t begin, std::uint64_t stretches) {
      const std::uint64_t salt = random();
      std::vector<Digest> digests(stretches);
      session_.launch(inspect_, stretches, kGroupItems, {block, pattern.word(begin), pattern.stride, salt, digests_});
      session_.read(digests_, 0, std::as_writable_bytes(std::span(digests)));
      count(tally_.wrong_words, judge_digests(digests, pattern, begin, salt));
    });
  }

  void for_each_block(const char* doing, const auto& visit) {
    std::uint64_t begin = 0;
    for (std::size_t at = 0; at < blocks_.size(); ++at) {
      const std::uint64_t bytes = layout_.blocks[at];
      supervisor_.step(doing);
      tally_.pattern_seconds += seconds_taken([&] { visit(blocks_[at], begin, bytes / kStretchBytes); });
      tally_.bytes_moved += static_cast<double>(bytes);
      begin += bytes / sizeof(std::uint64_t);
    }
  }

  // One MiB from anywhere, with no kernel between the memory and the host.
  void read_sample(Pattern pattern) {
    supervisor_.step("copying memory to the host");
    const std::size_t at = random() % blocks_.size();
    const std::uint64_t offset = random() % (layout_.blocks[at] / kMiB) * kMiB;
    std::vector<std::uint64_t> words(kMiB / sizeof(std::uint64_t));
    session_.read(blocks_[at], offset, std::as_writable_bytes(std::span(words)));
    // Only the last block can be smaller than the first.
    const std::uint64_t begin = (at * layout_.blocks.front() + offset) / sizeof(std::uint64_t);
    count(tally_.wrong_words, judge_words(words, pattern, begin));
  }

  // Many turns for each pair of factors, or the device would mostly wait for the host.
  void multiply(double wanted_seconds) {
    supervisor_.step("multiplying matrices");
    const std::uint32_t order = layout_.order;
    const Factors factors = make_factors(order, random());
    session_.write(left_, std::as_bytes(std::span(factors.left)));
    session_.write(right_, std::as_bytes(std::span(factors.right)));
    const double taken = seconds_taken([&] {
      for (std::uint32_t turn = 0; turn < turns_; ++turn) {
        session_.launch(multiply_, totals_.size() / (kTile * kTile), kGroupItems,
                        {left_, right_, totals_buffer_, order, turn});
      }
      session_.finish();
    });
    session_.read(totals_buffer_, 0, std::as_writable_bytes(std::span(totals_)));
    const std::vector<unsigned> wrong = wrong_rows(expect_totals(factors, turns_, random()), totals_);
    if (!wrong.empty()) {
      count(tally_.wrong_rows,
            {wrong.size(), fmt::format("a matrix product is wrong in {} of its {} rows, from row {} on", wrong.size(),
                                       order, wrong.front())});
    }
    tally_.operations += 2.0 * order * order * order * turns_;
    tally_.product_seconds += taken;
    turns_ = next_turns(turns_, taken, wanted_seconds);
  }

  void count(std::uint64_t& counter, const Damage& damage) {
    counter += damage.words;
    if (damage.words == 0 || !tally_.first_error.empty()) return;
    tally_.first_error = fmt::format("in round {}, {}", tally_.rounds + 1, damage.first);
    supervisor_.send("tally", as_message(tally_));
  }

  std::uint64_t random() { return scramble(~seed_, draws_++); }

  const Supervisor& supervisor_;
  const Layout& layout_;
  Session session_;
  Handle multiply_, fill_, inspect_;
  Handle left_, right_, totals_buffer_, digests_;
  std::vector<Handle> blocks_;
  std::vector<std::int64_t> totals_;
  // New for each run, so that what an earlier one left in the memory cannot pass.
  const std::uint64_t seed_ = std::chrono::system_clock::now().time_since_epoch().count();
  std::uint64_t draws_ = 0;
  unsigned turns_ = 1;
  Tally tally_;
};

}  // namespace

void load_device(const Supervisor& supervisor, const Device& device, const Layout& layout, unsigned seconds) {
  const double product_seconds = std::min(0.5, seconds / 10.0);
  supervisor.step("opening the device");
  Load load(supervisor, device, layout);
  load.warm_up(product_seconds);
  supervisor.wait_for_release();
  load.run_for(seconds, product_seconds);
  supervisor.step("releasing the device");
}

}  // namespace rocport::burn
