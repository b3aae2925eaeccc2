#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "usage/vocabulary.hpp"

// Splits the text of a cell into the words of the vocabulary.
namespace rocport::usage {

using Meanings = std::vector<Meaning>;

// One for each word, number or sign, whatever its case and accents. Punctuation has none. A compound such as
// "Nettopreis" is split only if all of it is known.
Meanings meanings_of(std::string_view text);

// "０．７５" becomes "0.75". Folding all of it would also make 22 of "2²".
std::string with_narrow_digits(std::string_view text);

// Nothing but letters and currency signs.
bool is_letters_and_money(std::string_view text);

bool has_any(const Meanings& words, std::initializer_list<Meaning> wanted);
bool has_only(const Meanings& words, std::initializer_list<Meaning> allowed);

// kUnknown beyond either end, so `at - 1` is safe too.
Meaning meaning_at(const Meanings& words, std::size_t at);
bool is_one_of(Meaning meaning, std::initializer_list<Meaning> wanted);

}  // namespace rocport::usage
