// Writes the examples' related tables: customers, the orders that they place, and the products in
// those. Each customer orders at a rate of their own until they lose interest, so recent orders
// tell who will order again. targets.csv asks that at several dates.
//
//   cleave-make-retail FOLDER

#include <algorithm>
#include <chrono>
#include <format>
#include <fstream>
#include <ostream>
#include <string>
#include <vector>

#include "examples/table_generator.h"

namespace cleave {
namespace {

constexpr int kCustomers = 500;
constexpr int kProducts = 40;
constexpr int kDays = 360;
constexpr int kHorizonDays = 30;
constexpr int kFirstTargetDay = 90;
constexpr int kLastJoiningDay = 240;
constexpr int kShortestStayDays = 40;
constexpr int kLongestStayDays = 400;
// The mean number of days between a customer's orders is one of these.
constexpr int kPaces[] = {8, 12, 20, 90};
constexpr const char* kCities[] = {"Lagos", "Lima", "Oslo", "Pune"};
constexpr const char* kDepartments[] = {"books", "games", "garden", "music"};
constexpr int kChoices = 4;  // In each of those lists.
constexpr int kHighestPrice = 60;

std::string DateOf(int day) {
  constexpr std::chrono::sys_days kFirstDay = std::chrono::year(2024) / 1 / 1;
  return std::format("{:%F}", kFirstDay + std::chrono::days(day));
}

class Retailer : public TableGenerator {
 public:
  using TableGenerator::TableGenerator;

  void Write() {
    std::ofstream products = Open("products.csv", "product_id,department,price");
    for (int product = 1; product <= kProducts; ++product) {
      products << product << ',' << kDepartments[Below(kChoices)] << ',' << 1 + Below(kHighestPrice)
               << '\n';
    }
    std::ofstream customers = Open("customers.csv", "customer_id,joined,city");
    std::ofstream orders = Open("orders.csv", "order_id,customer_id,product_id,date,quantity");
    std::ofstream targets = Open("targets.csv", "customer_id,date,label");
    for (int customer = 1; customer <= kCustomers; ++customer) {
      const int joined = Below(kLastJoiningDay);
      customers << customer << ',' << DateOf(joined) << ',' << kCities[Below(kChoices)] << '\n';
      WriteTargets(customer, joined, WriteOrders(customer, joined, orders), targets);
    }
  }

 private:
  // Returns the days of the orders.
  std::vector<int> WriteOrders(int customer, int joined, std::ostream& out) {
    const int pace = kPaces[Below(kChoices)];
    const int leaves = joined + kShortestStayDays + Below(kLongestStayDays - kShortestStayDays);
    std::vector<int> days;
    for (int day = joined; day < std::min(leaves, kDays + 1); ++day) {
      if (Below(pace) != 0) continue;
      days.push_back(day);
      out << ++orders_ << ',' << customer << ',' << 1 + Below(kProducts) << ',' << DateOf(day)
          << ',' << 1 + Below(3) << '\n';
    }
    return days;
  }

  static void WriteTargets(int customer, int joined, const std::vector<int>& days,
                           std::ostream& out) {
    for (int day = kFirstTargetDay; day + kHorizonDays <= kDays; day += kHorizonDays) {
      if (day < joined + kHorizonDays) continue;
      const auto next = std::ranges::upper_bound(days, day);
      const bool orders = next != days.end() && *next <= day + kHorizonDays;
      out << customer << ',' << DateOf(day) << ',' << (orders ? "yes" : "no") << '\n';
    }
  }

  int orders_ = 0;
};

}  // namespace
}  // namespace cleave

int main(int argc, char** argv) {
  return cleave::GeneratorMain<cleave::Retailer>("cleave-make-retail", argc, argv);
}
