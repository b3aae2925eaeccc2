#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "core/sys/error.hpp"

struct sqlite3;
struct sqlite3_stmt;

// SQLite with owned handles and our errors.
namespace rocport::usage {

// The file's content is at fault, so trying again is no use.
class DamagedDatabase : public Error {
 public:
  using Error::Error;
};

class Database;

class Statement {
 public:
  // Starts over, with these values for the question marks.
  template <typename... Values>
  Statement& with(const Values&... values) {
    restart();
    [[maybe_unused]] int position = 0;
    (bind(++position, values), ...);
    return *this;
  }

  bool next_row();
  void run();

  // Columns of the present row. The text lasts until the next row.
  std::int64_t number(int column) const;
  std::string_view text(int column) const;
  // Runs to the end, and gives the first column of the last row; 0 if there is none.
  std::int64_t last_number();

 private:
  friend class Database;
  Statement(const Database& database, sqlite3_stmt* handle);
  void restart();
  void bind(int position, std::int64_t value);
  void bind(int position, std::string_view value);

  const Database& database_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> handle_;
};

// For one thread. Closing it rolls an unfinished transaction back.
class Database {
 public:
  // The file must exist. It is opened for writing if that is allowed, since even a reader has to finish the journal
  // that a crash left.
  explicit Database(const std::string& path);
  // A nameless one, which stays in memory while it is small and ends with the object.
  Database();

  const std::string& path() const { return path_; }
  void execute(const std::string& statements) const;
  Statement prepare(const std::string& statement) const;
  // For a statement that gives one number; 0 if it gives none.
  std::int64_t query_number(const std::string& statement) const;

  [[noreturn]] void fail_as_damaged(std::string_view symptom) const;

 private:
  friend class Statement;
  void open(const std::string& name);
  void check(int result) const;

  std::string path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

}  // namespace rocport::usage
