#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>

#include "burn/device.hpp"

// All calls into OpenCL. Any of them can hang or crash, so only a worker makes them.
namespace rocport::burn {

// A missing loader or platform is no failure here: the listing says why.
Listing list_devices();

// An object of OpenCL's, which is released with the last copy.
using Handle = std::shared_ptr<void>;

// A buffer or a number, for one call of a kernel.
struct Argument {
  Argument(const Handle& buffer) : memory(buffer.get()) {}
  Argument(const std::uint32_t& value) : number(&value), size(sizeof value) {}
  Argument(const std::uint64_t& value) : number(&value), size(sizeof value) {}

  void* memory = nullptr;
  const void* number = nullptr;
  std::size_t size = sizeof(void*);
};

// One device, with a queue that runs its commands in order.
class Session {
 public:
  // `device` may come from another process's listing.
  explicit Session(const Device& device);

  void build(const char* source, const std::string& options);
  Handle kernel(const char* name);
  Handle buffer(std::size_t bytes);

  // Before any of the rest.
  void open_queue();
  void launch(const Handle& kernel, std::size_t groups, std::size_t items, std::initializer_list<Argument> arguments);
  // These three wait.
  void finish();
  void write(const Handle& buffer, std::span<const std::byte> bytes);
  void read(const Handle& buffer, std::size_t offset, std::span<std::byte> bytes);

 private:
  void* device_ = nullptr;
  Handle context_;
  Handle queue_;
  Handle program_;
};

}  // namespace rocport::burn
