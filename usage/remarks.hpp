#pragma once

#include "usage/heading.hpp"

// Whether the text around the prices gives them another unit. It is free text, so only known words count.
namespace rocport::usage {

// For a title, a comment or a note. What the heading says outright prevails, so "monthly" does not count against
// "price per hour", but "in cents" does.
bool remark_contradicts(const Meanings& remark, PriceClaim claim);

// For a cell of a column that is about something else, where "48 h" or "new this month" is no unit of the price.
bool side_cell_contradicts(const Meanings& cell, PriceClaim claim);

// For a cell of a column of units. Unless the heading names the hour, the cell must.
bool unit_contradicts(const Meanings& unit, PriceClaim claim);

// For a cell of a column with no heading, where "24 h" can only be about the price.
bool unheaded_cell_contradicts(const Meanings& cell, PriceClaim claim);

}  // namespace rocport::usage
