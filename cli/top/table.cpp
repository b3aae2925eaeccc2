#include "cli/top/table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "cli/top/report.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

constexpr std::size_t kLongestHistory = 60;

struct Glyphs {
  std::string_view full;
  std::string_view empty;
  std::array<std::string_view, 8> levels;
};

constexpr Glyphs kBlocks{"█", "░", {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"}};
constexpr Glyphs kPlainGlyphs{"#", ".", {"_", ".", ":", "-", "=", "+", "*", "#"}};

// A card's GPUs.
using CardUse = std::span<const GpuUse>;

std::vector<CardUse> split_by_card(CardUse gpus) {
  std::vector<CardUse> cards;
  while (!gpus.empty()) {
    const auto next = std::ranges::find_if(
        gpus, [&](const GpuUse& use) { return use.status.gpu.pci_address != gpus.front().status.gpu.pci_address; });
    cards.push_back(gpus.first(next - gpus.begin()));
    gpus = gpus.subspan(cards.back().size());
  }
  return cards;
}

std::string span_text(CardUse gpus) {
  const std::string first = std::to_string(gpus.front().status.gpu.index);
  return gpus.size() == 1 ? first : fmt::format("{}-{}", first, gpus.back().status.gpu.index);
}

// Every GPU here is AMD's.
std::string_view short_model(CardUse card) {
  const std::string_view model = card.front().status.gpu.card->model;
  return model.starts_with("AMD ") ? model.substr(4) : model;
}

double part_of(std::optional<std::uint64_t> used, std::optional<std::uint64_t> total) {
  return total > 0U ? std::min(1.0, static_cast<double>(used.value_or(0)) / static_cast<double>(*total)) : 0;
}

// Any use at all shows, so that no GPU is taken for an idle one.
std::size_t steps_of(double part, std::size_t steps) {
  if (part <= 0 || steps == 0) return 0;
  return std::clamp<std::size_t>(std::lround(part * static_cast<double>(steps)), 1, steps);
}

std::string gib_figure(std::uint64_t bytes, double decimals_below) {
  const double gib = static_cast<double>(bytes) / (1U << 30U);
  return fmt::format("{:.{}f}", gib, gib < decimals_below - 0.05 ? 1 : 0);
}

std::string consumer_label(const Consumer& consumer) {
  if (consumer.is_pod()) return pod_text(consumer.holder);
  const std::string name = consumer_name(consumer);
  return name.empty() ? "a process" : name;
}

// Where each column starts. Bars and history take what is left of the width, and give way on a narrow screen.
struct TableColumns {
  TableColumns(const std::vector<CardUse>& cards, std::size_t width) {
    std::size_t index = 3;
    std::size_t name = 5;
    for (const CardUse card : cards) {
      index = std::max(index, span_text(card).size());
      name = std::max(name, columns_of(short_model(card)));
    }
    std::size_t spare = width - std::min(width, index + kHealth + kPercent + kMemory + kPower + kTemperature + 6);
    const auto take = [&](std::size_t wanted) {
      const std::size_t given = std::min(wanted, spare);
      spare -= given;
      return given;
    };
    std::size_t name_width = take(std::min<std::size_t>(name, 15));
    if (spare >= 14) bar = take(14) / 2 - 1;
    if (spare >= 8) history_width = take(9) - 1;
    name_width += take(std::min<std::size_t>(name, 32) - name_width);
    if (bar != 0 && history_width != 0) {
      bar += take(std::min<std::size_t>(spare / 4, 14) * 2) / 2;
      history_width += take(kLongestHistory - history_width);
    }
    const std::size_t bar_and_gap = bar == 0 ? 0 : bar + 1;
    model = index + 1;
    health = model + name_width + 1;
    load = health + kHealth + 1;
    load_end = load + bar_and_gap + kPercent;
    memory = load_end + 1 + (history_width == 0 ? 0 : history_width + 1);
    memory_end = memory + bar_and_gap + kMemory;
    power_end = memory_end + 1 + kPower;
    end = power_end + 1 + kTemperature;
  }

  // As wide as "unhealthy", "100%", "99.9/192", "POWER" and "100C".
  static constexpr std::size_t kHealth = 9;
  static constexpr std::size_t kPercent = 4;
  static constexpr std::size_t kMemory = 8;
  static constexpr std::size_t kPower = 5;
  static constexpr std::size_t kTemperature = 4;

  std::size_t bar = 0;
  std::size_t history_width = 0;
  std::size_t model, health, load, load_end, memory, memory_end, power_end, end;
};

class TablePainter {
 public:
  TablePainter(const std::vector<CardUse>& cards, const Canvas& canvas)
      : width_(canvas.width), at_(cards, canvas.width), glyphs_(canvas.unicode ? kBlocks : kPlainGlyphs) {}

  ScreenLine heading() const {
    constexpr Ink ink = Ink::heading;
    ScreenLine line(width_);
    line.add("GPU", ink).pad_to(at_.model, ink).add("MODEL", ink, at_.health - 1).pad_to(at_.health, ink);
    line.add("HEALTH", ink).pad_to(at_.load, ink).add("LOAD", ink).pad_to(at_.load_end + 1, ink);
    if (at_.history_width != 0) line.add("HISTORY", ink);
    line.pad_to(at_.memory, ink).add(at_.bar == 0 ? "MEM" : "MEMORY", ink).add_right("GiB", at_.memory_end, ink);
    line.add_right("POWER", at_.power_end, ink).add_right("TEMP", at_.end, ink).pad_to(width_, ink);
    return line;
  }

  void add_card(CardUse card, const LoadHistory& history, bool grouped) {
    add_card_row(card, history);
    for (const std::string& remark : gpu_remarks(card)) {
      add_remark(remark, remark.starts_with("Unhealthy") ? Ink::bad : Ink::warning, at_.model);
    }
    const bool is_split = card.front().status.gpu.partition.has_value();
    if (grouped && (is_split || card.front().consumers.size() > 1)) {
      add_group_row(card, is_split);
    } else if (is_split) {
      add_partitions(card);
    } else {
      add_consumers(card.front());
    }
  }

  void add_remark(std::string_view remark, Ink ink, std::size_t indent) {
    for (const std::string& words : wrap_words(remark, width_ - std::min(width_, indent))) {
      new_row().pad_to(indent).add(words, ink);
    }
  }

  std::vector<ScreenLine> take_rows() { return std::move(rows_); }

 private:
  ScreenLine& new_row() { return rows_.emplace_back(width_); }

  void add_bar(ScreenLine& line, double part, Ink ink) const {
    const std::size_t steps = steps_of(part, at_.bar);
    std::string full;
    std::string empty;
    for (std::size_t step = 0; step < at_.bar; ++step) {
      (step < steps ? full : empty) += step < steps ? glyphs_.full : glyphs_.empty;
    }
    line.add(full, ink).add(empty, Ink::faint);
  }

  std::string_view level(double part) const { return glyphs_.levels.at(steps_of(part, glyphs_.levels.size() - 1)); }

  void add_memory(ScreenLine& line, std::optional<std::uint64_t> used, std::optional<std::uint64_t> total) const {
    line.pad_to(at_.memory);
    if (used && total) add_bar(line, part_of(used, total), part_of(used, total) > 0.95 ? Ink::warning : Ink::memory);
    const std::string of_total = total ? "/" + gib_figure(*total, 10) : "";
    line.add_right(used ? gib_figure(*used, 100) + of_total : "-", at_.memory_end);
  }

  void add_load(ScreenLine& line, const CardGauges& gauges, const LoadHistory::mapped_type& loads) const {
    line.pad_to(at_.load);
    if (gauges.busy_percent) add_bar(line, *gauges.busy_percent / 100.0, Ink::load);
    line.add_right(gauges.asleep && at_.bar == 0 ? "off" : load_text(gauges), at_.load_end);
    std::string levels;
    for (std::size_t age = at_.history_width; age > 0; --age) {
      const auto load = age <= loads.size() ? loads[loads.size() - age] : std::nullopt;
      levels += load ? level(*load / 100.0) : " ";
    }
    line.pad_to(at_.load_end + 1).add(levels, Ink::load);
  }

  void add_card_row(CardUse card, const LoadHistory& history) {
    const auto present = std::ranges::find_if(card, [](const GpuUse& use) { return use.status.is_present(); });
    const GpuUse& shown = present != card.end() ? *present : card.front();
    const bool healthy = std::ranges::all_of(card, [](const GpuUse& use) { return use.status.health.healthy(); });
    ScreenLine& line = new_row();
    line.add(span_text(card), Ink::strong).pad_to(at_.model).add(short_model(card), Ink::strong, at_.health - 1);
    // A card that has lost only some partitions is unhealthy.
    line.pad_to(at_.health)
        .add(healthy || !shown.status.is_present() ? health_word(shown.status) : "unhealthy",
             healthy ? Ink::good : Ink::bad);
    const auto loads = history.find(shown.status.gpu.pci_address);
    add_load(line, shown.gauges, loads != history.end() ? loads->second : LoadHistory::mapped_type());
    std::optional<std::uint64_t> used;
    std::optional<std::uint64_t> total;
    for (const GpuUse& use : card) {
      if (use.used_bytes) used = used.value_or(0) + *use.used_bytes;
      if (use.used_bytes && use.total_bytes) total = total.value_or(0) + *use.total_bytes;
    }
    add_memory(line, used, total);
    line.add_right(power_text(shown.gauges), at_.power_end).add_right(temperature_text(shown.gauges), at_.end);
  }

  void add_label(ScreenLine& line, const Consumer& consumer) const {
    const std::size_t end = at_.memory - 1;
    line.pad_to(at_.model + 1).add(consumer_label(consumer), Ink::plain, end);
    const std::string more = consumer.is_pod() ? consumer.holder.name : consumer.holder.image;
    const std::string pid = fmt::format("{}pid {}", consumer.is_process() ? "host " : "", consumer.pid);
    if (line.used() + 2 + pid.size() > end) return;
    const std::size_t more_end = end - pid.size() - 2;
    if (line.used() + 6 <= more_end) line.add("  ").add(more, Ink::faint, more_end);
    line.add_right(pid, end, Ink::faint);
  }

  void add_consumers(const GpuUse& use) {
    for (const Consumer& consumer : use.consumers) {
      ScreenLine& line = new_row();
      add_label(line, consumer);
      line.add_right(gib_figure(consumer.bytes, 100), at_.memory_end);
    }
  }

  // A partition's only consumer shares its row, and so do idle neighbours.
  void add_partitions(CardUse gpus) {
    while (!gpus.empty()) {
      const GpuUse& use = gpus.front();
      const auto differs = [&](const GpuUse& other) {
        return !other.consumers.empty() || other.status.is_present() != use.status.is_present();
      };
      const std::size_t count = std::max<std::size_t>(std::ranges::find_if(gpus, differs) - gpus.begin(), 1);
      ScreenLine& line = new_row().add_right(span_text(gpus.first(count)), at_.model - 1).pad_to(at_.model + 1);
      gpus = gpus.subspan(count);
      if (use.consumers.empty()) {
        line.add(use.status.is_present() ? "idle" : "vanished", Ink::faint);
        continue;
      }
      if (use.consumers.size() == 1) {
        add_label(line, use.consumers.front());
      } else {
        line.add(fmt::format("{} users", use.consumers.size()), Ink::faint);
      }
      add_memory(line, use.used_bytes, use.total_bytes);
      if (use.consumers.size() > 1) add_consumers(use);
    }
  }

  // A mark for each partition, as high as its memory is full, and as many names as there is room for.
  void add_group_row(CardUse card, bool is_split) {
    ScreenLine& line = new_row().pad_to(at_.model + 1);
    std::vector<std::string> names;
    std::size_t used = 0;
    for (const GpuUse& use : card) {
      used += use.consumers.empty() ? 0 : 1;
      if (is_split && use.consumers.empty()) line.add(glyphs_.empty, Ink::faint);
      if (is_split && !use.consumers.empty()) line.add(level(part_of(use.used_bytes, use.total_bytes)), Ink::memory);
      for (const Consumer& consumer : use.consumers) {
        if (std::string name = consumer_label(consumer); std::ranges::count(names, name) == 0) {
          names.push_back(std::move(name));
        }
      }
    }
    line.add(is_split ? fmt::format(" {} of {} in use  ", used, card.size())
                      : fmt::format("{} users  ", card.front().consumers.size()),
             Ink::faint);
    line.add(join(names, ", "));
  }

  std::size_t width_;
  TableColumns at_;
  const Glyphs& glyphs_;
  std::vector<ScreenLine> rows_;
};

}  // namespace

void record_loads(LoadHistory& history, const UseSample& sample) {
  LoadHistory kept;
  for (const GpuUse& use : sample.gpus) {
    const std::string& card = use.status.gpu.pci_address;
    if (kept.contains(card) || !use.status.is_present()) continue;
    auto& loads = kept[card] = std::move(history[card]);
    loads.push_back(use.gauges.asleep ? std::optional(0U) : use.gauges.busy_percent);
    if (loads.size() > kLongestHistory) loads.pop_front();
  }
  history = std::move(kept);
}

GpuTable draw_table(const UseSample& sample, const LoadHistory& history, const Canvas& canvas, bool grouped) {
  const std::vector<CardUse> cards = split_by_card(sample.gpus);
  TablePainter painter(cards, canvas);
  for (const std::string& trouble : sample.troubles) painter.add_remark("Note: " + trouble, Ink::warning, 0);
  for (const CardUse card : cards) painter.add_card(card, history, grouped);
  for (const std::string& remark : absence_remarks(sample)) painter.add_remark(remark, Ink::warning, 0);
  return {painter.heading(), painter.take_rows()};
}

}  // namespace rocport::cli
