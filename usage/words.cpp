#include "usage/words.hpp"

#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/ucurr.h>
#include <unicode/uenum.h>

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "core/sys/error.hpp"
#include "core/sys/text.hpp"

namespace rocport::usage {
namespace {

// Chinese, Japanese and Korean put no spaces around these words, so each of their letters can begin one.
bool is_spaced_letter(char32_t letter) {
  constexpr char32_t kHangulJamo = 0x1100;
  return letter < kHangulJamo && u_isalpha(static_cast<UChar32>(letter)) != 0;
}

bool is_digit_sign(char32_t sign) {
  return sign >= '0' && sign <= '9';
}

void append_folded(std::u32string& folded, UChar32 sign) {
  const std::uint32_t kind = U_GET_GC_MASK(sign);
  if ((kind & U_GC_M_MASK) != 0) return;
  const bool is_slash = sign == '/' || sign == U'⁄' || sign == U'∕';
  if (is_slash || sign == '%' || (kind & (U_GC_P_MASK | U_GC_Z_MASK | U_GC_CC_MASK)) == 0) {
    folded += is_slash ? U'/' : static_cast<char32_t>(sign);
  } else if (!folded.empty() && folded.back() != ' ') {
    folded += ' ';
  }
}

// With no case, accents or punctuation. Sign by sign, since sorting a long run of accents takes quadratic time.
std::u32string folded_text(std::string_view text) {
  UErrorCode status = U_ZERO_ERROR;
  static const icu::Normalizer2* const folder =
      icu::Normalizer2::getInstance(nullptr, "nfkc_cf", UNORM2_DECOMPOSE, status);
  if (folder == nullptr) fail("cannot load ICU's tables of letters");
  const icu::UnicodeString signs = icu::UnicodeString::fromUTF8(text);
  std::u32string folded;
  icu::UnicodeString parts;
  for (int at = 0; at < signs.length(); at = signs.moveIndex32(at, 1)) {
    if (folder->getDecomposition(signs.char32At(at), parts) == 0) parts.setTo(signs.char32At(at));
    for (int part = 0; part < parts.length(); part = parts.moveIndex32(part, 1)) {
      append_folded(folded, parts.char32At(part));
    }
  }
  return folded;
}

// The beginnings of words are in it too, with no meaning, so that a search knows when to stop.
using WordIndex = std::unordered_map<std::u32string, std::optional<Meaning>>;

WordIndex index_vocabulary() {
  WordIndex index;
  const auto add = [&](std::string_view word, Meaning meaning) {
    const std::u32string folded = folded_text(trim(word));
    for (std::size_t size = 1; size < folded.size(); ++size) index.try_emplace(folded.substr(0, size));
    index[folded] = meaning;
  };
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUEnumerationPointer codes(ucurr_openISOCurrencies(UCURR_COMMON | UCURR_NON_DEPRECATED, &status));
  while (const char* code = uenum_next(codes.getAlias(), nullptr, &status)) add(code, Meaning::kCurrency);
  for (const auto& [meaning, words] : vocabulary()) {
    for (const std::string_view word : split(words, ',')) add(word, meaning);
  }
  return index;
}

bool is_inside_word(std::u32string_view text, std::size_t at) {
  return at > 0 && at < text.size() && is_spaced_letter(text[at - 1]) && is_spaced_letter(text[at]);
}

struct FoundWord {
  Meaning meaning = Meaning::kUnknown;
  std::size_t end = 0;
};

// Nearly any word could be spelt from short ones, so those must stand alone.
std::optional<FoundWord> longest_known_word(std::u32string_view text, std::size_t start) {
  static const WordIndex index = index_vocabulary();
  std::optional<FoundWord> found;
  std::u32string word;
  for (std::size_t end = start + 1; end <= text.size(); ++end) {
    const auto entry = index.find(word += text[end - 1]);
    if (entry == index.end()) break;
    if (!entry->second) continue;
    if (word.size() >= 3 || (!is_inside_word(text, start) && !is_inside_word(text, end))) found = {*entry->second, end};
  }
  return found;
}

FoundWord number_at(std::u32string_view text, std::size_t start) {
  std::size_t end = start;
  while (end < text.size() && is_digit_sign(text[end])) ++end;
  const std::u32string_view digits = text.substr(start, end - start);
  if (digits == U"000") return {Meaning::kScale, end};
  if (digits == U"1") return {Meaning::kOne, end};
  return {digits.size() == 4 && digits >= U"2010" && digits < U"2100" ? Meaning::kYear : Meaning::kNumber, end};
}

// Adds the meanings of the word at `start`, and returns its end.
std::size_t take_word(std::u32string_view text, std::size_t start, Meanings& meanings) {
  const std::size_t before = meanings.size();
  std::size_t at = start;
  while (const std::optional<FoundWord> word = longest_known_word(text, at)) {
    meanings.push_back(word->meaning);
    at = word->end;
    if (!is_inside_word(text, at)) return at;
  }
  meanings.resize(before);
  const bool is_money = u_charType(static_cast<UChar32>(text[start])) == U_CURRENCY_SYMBOL;
  meanings.push_back(is_money ? Meaning::kCurrency : Meaning::kUnknown);
  for (++at; is_inside_word(text, at);) ++at;
  return at;
}

}  // namespace

Meanings meanings_of(std::string_view text) {
  const std::u32string folded = folded_text(text);
  Meanings meanings;
  for (std::size_t at = 0; at < folded.size();) {
    if (folded[at] == ' ') {
      ++at;
    } else if (is_digit_sign(folded[at])) {
      const FoundWord number = number_at(folded, at);
      meanings.push_back(number.meaning);
      at = number.end;
    } else {
      at = take_word(folded, at, meanings);
    }
  }
  return meanings;
}

std::string with_narrow_digits(std::string_view text) {
  icu::UnicodeString signs = icu::UnicodeString::fromUTF8(text);
  for (int at = 0; at < signs.length(); ++at) {
    if (signs[at] >= u'，' && signs[at] <= u'９') signs.setCharAt(at, static_cast<char16_t>(signs[at] - u'０' + u'0'));
  }
  std::string narrow;
  signs.toUTF8String(narrow);
  return narrow;
}

bool is_letters_and_money(std::string_view text) {
  const icu::UnicodeString signs = icu::UnicodeString::fromUTF8(text);
  for (int at = 0; at < signs.length(); at = signs.moveIndex32(at, 1)) {
    if ((U_GET_GC_MASK(signs.char32At(at)) & (U_GC_L_MASK | U_GC_M_MASK | U_GC_SC_MASK)) == 0) return false;
  }
  return !text.empty();
}

bool has_any(const Meanings& words, std::initializer_list<Meaning> wanted) {
  return std::ranges::find_first_of(words, wanted) != words.end();
}

bool has_only(const Meanings& words, std::initializer_list<Meaning> allowed) {
  return std::ranges::all_of(words, [&](Meaning word) { return is_one_of(word, allowed); });
}

Meaning meaning_at(const Meanings& words, std::size_t at) {
  return at < words.size() ? words[at] : Meaning::kUnknown;
}

bool is_one_of(Meaning meaning, std::initializer_list<Meaning> wanted) {
  return std::ranges::find(wanted, meaning) != wanted.end();
}

}  // namespace rocport::usage
