#pragma once

#include <memory>

#include "core/host/inventory.hpp"

namespace rocport {

inline std::shared_ptr<const Card> a_card(Card card = {}) {
  return std::make_shared<const Card>(std::move(card));
}

}  // namespace rocport
