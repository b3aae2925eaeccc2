#include "cli/top/view.hpp"

#include <algorithm>
#include <clocale>

#include "cli/top/report.hpp"
#include "core/sys/json.hpp"
#include "tests/unit/cards.hpp"
#include "tests/unit/testing.hpp"

namespace rocport::cli {
namespace {

// Every GPU has one container, whose name has wide characters.
UseSample sample_of(unsigned cards, unsigned partitions) {
  REQUIRE(std::setlocale(LC_CTYPE, "C.UTF-8") != nullptr);
  UseSample sample{.node = std::make_shared<node::NodeSnapshot>(
                       node::NodeSnapshot{.inventory = {.gpus = {Gpu()}}, .settings = Settings()})};
  for (unsigned index = 0; index < cards * partitions; ++index) {
    const Gpu gpu{.index = index,
                  .pci_address = std::to_string(index / partitions),
                  .partition = partitions > 1 ? std::optional(index % partitions) : std::nullopt,
                  .card = a_card({.model = "AMD Instinct MI300X"})};
    const Consumer job{{.container = "id", .name = fmt::format("漢字-{}", index), .image = std::string(90, 'i')}, 9, 1};
    sample.gpus.push_back({{gpu}, {.busy_percent = 100, .watts = 750, .celsius = 100}, 1, 2, {job}});
  }
  return sample;
}

std::string screen_of(TopView& view, const Canvas& canvas = {}) {
  std::string screen;
  for (const ScreenLine& line : view.draw(canvas)) screen += line.text() + "\n";
  return screen;
}

}  // namespace

TEST_CASE("a line is cut between characters, and holds nothing that drives a terminal") {
  REQUIRE(std::setlocale(LC_CTYPE, "C.UTF-8") != nullptr);
  CHECK(ScreenLine(4).add("漢字").text() == "漢字");
  CHECK(ScreenLine(4).add("漢字a").pad_to(9).text() == "漢… ");
  CHECK(ScreenLine(9).add("abcdef", Ink::plain, 3).add_right("漢", 7).text() == "ab…  漢");
  CHECK(ScreenLine(20).add("\x1b[H\n\xff").text() == R"(\x1b[H\x0a\xff)");
  CHECK(ScreenLine(9).add("\u0301e\u0301").text() == "e\u0301");
}

TEST_CASE("the view fits any screen, and 80 columns lose no figure") {
  for (const unsigned partitions : {1, 8}) {
    TopView view;
    view.update(sample_of(8, partitions));
    CHECK(contains(screen_of(view), " 750W 100C\n"));
    CHECK(contains(screen_of(view), " Instinct MI300X healthy   ██████ 100% "));
    CHECK(!contains(screen_of(view), "rows"));
    view.press(Key::group);
    for (std::size_t width = 0; width < 200; width += 3) {
      const Canvas canvas{width, 1 + width % 7};
      const std::vector<ScreenLine> lines = view.draw(canvas);
      CHECK(lines.size() <= canvas.height);
      CHECK(std::ranges::all_of(lines, [&](const ScreenLine& line) { return columns_of(line.text()) <= width; }));
      CHECK((width < 45 || lines.size() == 1 || contains(lines[2].text(), "750W 100C")));
    }
  }
}

TEST_CASE("scrolling stops at both ends, and the title names faults that are out of sight") {
  UseSample sample = sample_of(8, 8);
  for (unsigned index = 56; index < 64; ++index) sample.gpus[index].status.health = {Fault::lasting_reset, "a cause"};
  TopView view;
  view.update(sample);
  CHECK(contains(screen_of(view), "Unhealthy: GPU 56-63: a cause\n"));
  view.press(Key::group);
  view.press(Key::page_up);
  CHECK(contains(screen_of(view), "rows 1-21 of 73"));
  CHECK(contains(screen_of(view), "8 unhealthy (GPU 56-63)"));
  view.press(Key::last);
  view.press(Key::down);
  CHECK(contains(screen_of(view), "rows 53-73 of 73"));
  view.press(Key::up);
  CHECK(contains(screen_of(view), "rows 52-72 of 73"));
}

TEST_CASE("the history has the newest load last, and a gap where there was none") {
  TopView view;
  UseSample sample = sample_of(1, 1);
  for (const std::optional<unsigned> load : std::vector<std::optional<unsigned>>{0, 1, {}, 50, 100}) {
    sample.gpus[0].gauges.busy_percent = load;
    view.update(sample);
  }
  CHECK(contains(screen_of(view), "▁▂ ▅█ "));
}

TEST_CASE("GPUs that are kept off offer or have vanished say so") {
  UseSample sample = sample_of(5, 1);
  for (const unsigned index : {0, 1, 3}) sample.gpus[index].status.policy.offered = false;
  sample.gpus[2].status.gpu.card = a_card({.changing = true});
  sample.gpus[4].status.health = {Fault::vanished, "it has vanished"};
  CHECK(remarks_text(sample) ==
        "Off offer: GPU 0-1,3: its pool has offer = false\nOff offer: GPU 2: its card is changing mode\n"
        "Unhealthy: GPU 4: it has vanished\n");
  const Json gpus = parse_json(sample_json(sample), "top")["gpus"];
  CHECK(std::ranges::none_of(gpus, [](const Json& gpu) { return gpu["offered"].get<bool>(); }));
  CHECK(gpus[4]["health"] == "vanished");
}

}  // namespace rocport::cli
