#include "cli/top/terminal.hpp"

#include <curses.h>
#include <langinfo.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <cstdlib>

#include "core/sys/error.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

struct InkStyle {
  Ink ink;
  attr_t attributes;
  short colour = -1;
};

constexpr std::array<InkStyle, 8> kInkStyles = {{{Ink::faint, A_DIM},
                                                 {Ink::strong, A_BOLD},
                                                 {Ink::heading, A_REVERSE},
                                                 {Ink::good, A_NORMAL, COLOR_GREEN},
                                                 {Ink::warning, A_NORMAL, COLOR_YELLOW},
                                                 {Ink::bad, A_BOLD, COLOR_RED},
                                                 {Ink::load, A_NORMAL, COLOR_CYAN},
                                                 {Ink::memory, A_NORMAL, COLOR_MAGENTA}}};

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// ssh passes on the name of a locale that the host may lack. Any encoding but UTF-8 is treated as ASCII, since a static
// program cannot load its converter.
bool take_up_utf8() {
  const auto gives_utf8 = [](const char* name) {
    return std::setlocale(LC_CTYPE, name) != nullptr && std::string_view(nl_langinfo(CODESET)) == "UTF-8";
  };
  std::string wanted;
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    if (wanted.empty()) wanted = lower_case(variable(name));
  }
  if (gives_utf8("") || ((contains(wanted, "utf-8") || contains(wanted, "utf8")) && gives_utf8("C.UTF-8"))) return true;
  std::setlocale(LC_CTYPE, "C");
  return false;
}

sigset_t signal_set(std::initializer_list<int> numbers) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : numbers) sigaddset(&set, number);
  return set;
}

std::optional<Key> key_of(int code) {
  switch (code) {
    case KEY_UP:
    case 'k':
      return Key::up;
    case KEY_DOWN:
    case 'j':
      return Key::down;
    case KEY_PPAGE:
    case 'b':
      return Key::page_up;
    case KEY_NPAGE:
    case ' ':
      return Key::page_down;
    case KEY_HOME:
      return Key::first;
    case KEY_END:
      return Key::last;
    case 'g':
      return Key::group;
    default:
      return std::nullopt;
  }
}

}  // namespace

Terminal::Terminal() : unicode_(take_up_utf8()) {
  const sigset_t events = signal_set({SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH});
  signals_ = Fd(signalfd(-1, &events, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!signals_) fail_errno("cannot watch for signals");
  pthread_sigmask(SIG_BLOCK, &events, &earlier_mask_);
}

std::unique_ptr<Terminal> Terminal::open() {
  std::unique_ptr<Terminal> terminal(new Terminal);
  terminal->has_screen_ = newterm(nullptr, stdout, stdin) != nullptr;
  if (!terminal->has_screen_ || tigetstr("cup") == nullptr) return nullptr;
  cbreak();
  noecho();
  curs_set(0);
  keypad(stdscr, true);
  nodelay(stdscr, true);
  set_escdelay(100);
  terminal->colours_ = variable("NO_COLOR").empty() && has_colors() && start_color() == OK;
  if (terminal->colours_) {
    const short background = use_default_colors() == OK ? -1 : COLOR_BLACK;
    for (const InkStyle& style : kInkStyles) {
      if (style.colour >= 0) init_pair(style.colour, style.colour, background);
    }
  }
  if (const Fd null = try_open("/dev/null", O_WRONLY); null && isatty(STDERR_FILENO) != 0) {
    terminal->standard_error_ = Fd(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
    dup2(null.get(), STDERR_FILENO);
  }
  return terminal;
}

Terminal::~Terminal() {
  if (has_screen_) endwin();
  if (standard_error_) dup2(standard_error_.get(), STDERR_FILENO);
  pthread_sigmask(SIG_SETMASK, &earlier_mask_, nullptr);
}

Canvas Terminal::canvas() const {
  return {static_cast<std::size_t>(COLS), static_cast<std::size_t>(LINES), unicode_};
}

void Terminal::show(const std::vector<ScreenLine>& lines) const {
  werase(stdscr);
  for (std::size_t row = 0; row < lines.size(); ++row) {
    wmove(stdscr, static_cast<int>(row), 0);
    for (const Stroke& stroke : lines[row].strokes()) {
      const auto* style = std::ranges::find(kInkStyles, stroke.ink, &InkStyle::ink);
      const InkStyle chosen = style != kInkStyles.end() ? *style : InkStyle{stroke.ink, A_NORMAL};
      wattr_set(stdscr, chosen.attributes, colours_ ? std::max<short>(chosen.colour, 0) : short{0}, nullptr);
      waddstr(stdscr, stroke.text.c_str());
    }
  }
  wrefresh(stdscr);
}

bool Terminal::take_signal() const {
  signalfd_siginfo signal{};
  if (read(signals_.get(), &signal, sizeof signal) != sizeof signal) return true;
  if (signal.ssi_signo == SIGTSTP) {
    // ncurses' own handler gives the terminal back, stops us, and draws again afterwards.
    const sigset_t stop = signal_set({SIGTSTP});
    pthread_sigmask(SIG_UNBLOCK, &stop, nullptr);
    raise(SIGTSTP);
    pthread_sigmask(SIG_BLOCK, &stop, nullptr);
  } else if (signal.ssi_signo != SIGWINCH) {
    return false;
  }
  if (winsize size{}; ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row != 0 && size.ws_col != 0) {
    resize_term(size.ws_row, size.ws_col);
  }
  clearok(curscr, true);
  return true;
}

bool Terminal::take_keys(std::vector<Key>& keys) {
  constexpr int control_l = 'L' & 0x1f;
  for (int code = 0; (code = wgetch(stdscr)) != ERR;) {
    if (code == 'q' || code == 'Q') return false;
    if (code == control_l) clearok(curscr, true);
    if (const auto key = key_of(code)) keys.push_back(*key);
  }
  return true;
}

std::optional<std::vector<Key>> Terminal::wait(std::chrono::milliseconds patience) {
  // Input that is no terminal has no keys, and would be ready for ever. Output is watched for a terminal that is gone.
  std::array<pollfd, 3> sources = {
      {{signals_.get(), POLLIN, 0}, {isatty(STDIN_FILENO) != 0 ? STDIN_FILENO : -1, POLLIN, 0}, {STDOUT_FILENO, 0, 0}}};
  const auto& [signal, input, output] = sources;
  if (poll(sources.data(), sources.size(), static_cast<int>(patience.count())) < 0 && errno != EINTR) {
    fail_errno("cannot wait for the terminal");
  }
  std::vector<Key> keys;
  if (((input.revents | output.revents) & (POLLHUP | POLLERR | POLLNVAL)) != 0) return std::nullopt;
  if ((signal.revents != 0 && !take_signal()) || (input.revents != 0 && !take_keys(keys))) return std::nullopt;
  return keys;
}

}  // namespace rocport::cli
