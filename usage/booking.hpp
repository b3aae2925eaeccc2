#pragma once

#include "usage/database.hpp"
#include "usage/interval.hpp"

namespace rocport::usage {

// Brings the ledger up to these bookings, in one transaction that is on the disk when it returns. Writing any of them
// again adds only what the ledger lacks. Holdings left open by anyone else are closed where they stand.
// After an error, close the database.
void write_bookings(const Database& ledger, const Bookings& bookings);

}  // namespace rocport::usage
