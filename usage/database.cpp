#include "usage/database.hpp"

#include <sqlite3.h>

#include <cstring>

#include "core/sys/text.hpp"

namespace rocport::usage {

Statement::Statement(const Database& database, sqlite3_stmt* handle)
    : database_(database), handle_(handle, sqlite3_finalize) {}

void Statement::restart() {
  sqlite3_reset(handle_.get());
}

void Statement::bind(int position, std::int64_t value) {
  database_.check(sqlite3_bind_int64(handle_.get(), position, value));
}

void Statement::bind(int position, std::string_view value) {
  database_.check(sqlite3_bind_text64(handle_.get(), position, value.empty() ? "" : value.data(), value.size(),
                                      SQLITE_TRANSIENT, SQLITE_UTF8));
}

bool Statement::next_row() {
  const int result = sqlite3_step(handle_.get());
  if (result == SQLITE_ROW) return true;
  if (result != SQLITE_DONE) database_.check(result);
  return false;
}

void Statement::run() {
  while (next_row()) continue;
}

std::int64_t Statement::last_number() {
  std::int64_t last = 0;
  while (next_row()) last = number(0);
  return last;
}

std::int64_t Statement::number(int column) const {
  return sqlite3_column_int64(handle_.get(), column);
}

std::string_view Statement::text(int column) const {
  // Asked for as text, it would be copied for the sake of a final zero.
  sqlite3_value* value = sqlite3_column_value(handle_.get(), column);
  const auto* bytes = static_cast<const char*>(sqlite3_value_blob(value));
  return {bytes, static_cast<std::size_t>(sqlite3_value_bytes(value))};
}

Database::Database(const std::string& path) : path_(path), handle_(nullptr, sqlite3_close_v2) {
  // SQLite gives a meaning of its own to names such as ":memory:" and "file:…".
  open(path.starts_with('/') ? path : "./" + path);
}

Database::Database() : handle_(nullptr, sqlite3_close_v2) {
  open("");
  execute("PRAGMA journal_mode = OFF");
}

void Database::open(const std::string& name) {
  sqlite3* handle = nullptr;
  const int result = sqlite3_open_v2(name.c_str(), &handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  handle_.reset(handle);
  check(result);
  sqlite3_db_config(handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
}

void Database::execute(const std::string& statements) const {
  check(sqlite3_exec(handle_.get(), statements.c_str(), nullptr, nullptr, nullptr));
}

Statement Database::prepare(const std::string& statement) const {
  sqlite3_stmt* handle = nullptr;
  const int result = sqlite3_prepare_v2(handle_.get(), statement.c_str(), -1, &handle, nullptr);
  // Our statements are right, so a table or a column is missing.
  if (result == SQLITE_ERROR) fail_as_damaged(sqlite3_errmsg(handle_.get()));
  check(result);
  return {*this, handle};
}

std::int64_t Database::query_number(const std::string& statement) const {
  return prepare(statement).last_number();
}

void Database::fail_as_damaged(std::string_view symptom) const {
  throw DamagedDatabase(fmt::format("{} is damaged or is no ledger: {}", printable(path_), printable(symptom)));
}

void Database::check(int result) const {
  if (result == SQLITE_OK) return;
  if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB) fail_as_damaged(sqlite3_errmsg(handle_.get()));
  const int code = result == SQLITE_CANTOPEN || result == SQLITE_IOERR ? sqlite3_system_errno(handle_.get()) : 0;
  const char* cause = code != 0 ? std::strerror(code) : sqlite3_errmsg(handle_.get());
  if (path_.empty()) fail("cannot compare the ledgers: {}; set TMPDIR to a folder with room", cause);
  fail("cannot use the ledger {}: {}", printable(path_), cause);
}

}  // namespace rocport::usage
