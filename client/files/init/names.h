#pragma once

// What the names of tables and columns suggest about their contents.

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace cleave {

// A name as lower-case words, so that "customerId", "Customer ID" and "customer_id" are alike.
class NameWords {
 public:
  using Choices = std::initializer_list<std::string_view>;

  NameWords() = default;
  explicit NameWords(std::string_view name);

  // The words without anything between them.
  const std::string& joined() const { return joined_; }
  bool Is(Choices names) const;
  bool Has(Choices words) const;
  bool EndsIn(Choices words) const;
  // The "customer" of "customer_id".
  std::string WithoutLast() const;

  // As "customer_id" does. With `loosely`, so do "sku" and "order_no".
  bool SuggestsId(bool loosely = false) const;
  // As "src" does: an end of an edge.
  bool SuggestsEnd() const;
  bool SuggestsTime() const;

 private:
  std::vector<std::string> words_;
  std::string joined_;
};

// What one row of the table `name` might be called, the likeliest first: "categories" gives
// "category", among others.
std::vector<std::string> Singulars(const std::string& name);

}  // namespace cleave
