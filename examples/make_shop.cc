// Writes the examples' shop: users who buy items, mostly of the one category that they like.
//
//   cleave-make-shop FOLDER

#include <fstream>
#include <ostream>

#include "examples/table_generator.h"

namespace cleave {
namespace {

constexpr int kUsers = 400;
constexpr int kItems = 300;
constexpr int kBrands = 24;
constexpr int kPurchases = 6000;
constexpr int kSoldOut = 7;
constexpr int kCategoryCount = 4;
constexpr const char* kCategories[kCategoryCount] = {"books", "games", "garden", "music"};

class Shop : public TableGenerator {
 public:
  using TableGenerator::TableGenerator;

  void Write() {
    std::ofstream items = Open("items.csv", "id,size,colour,label,price,gift,seasonal,fragile");
    std::ofstream made = Open("made.csv", "src,dst");
    for (int item = 0; item < kItems; ++item) {
      const int category = item % kCategoryCount;
      const int size = Below(10);
      items << item << ',' << size / 10.0 << ',' << Below(10) / 10.0 << ',' << kCategories[category]
            << ',' << 1 + category + size / 4.0 << ',' << category % 2 << ',' << (size > 7 ? 1 : 0)
            << ',' << (IsFragile(item) ? "yes" : "no") << '\n';
      made << "brand" << Like(item, kBrands) << ',' << item << '\n';
    }
    std::ofstream bought = Open("bought.csv", "src,dst,weight,time");
    for (int time = 0; time < kPurchases; ++time) Buy(Below(kUsers), time, bought);
    std::ofstream later = Open("changes/bought.csv", "src,dst,weight,time");
    for (int i = 0; i < kPurchases / 50; ++i) Buy(kUsers - 10 + Below(20), kPurchases + i, later);
    Open("changes/sold-out.csv", "id") << kSoldOut << '\n';
    Open("pairs.csv", "src,dst") << "user0,4\nuser0,5\nuser1,5\n";
    std::ofstream orders = Open("orders.csv", "src,dst,id,days,parcel,stars,returned");
    for (int order = 0; order < kPurchases; ++order) Order(order, orders);
  }

 private:
  // One of `count`, nine times in ten of the same category as `other`.
  int Like(int other, int count) {
    if (Below(10) == 0) return Below(count);
    return Below(count / kCategoryCount) * kCategoryCount + other % kCategoryCount;
  }
  void Buy(int user, int time, std::ostream& out) {
    const int item = Like(user, kItems);
    if (item == kSoldOut && time >= kPurchases) return;
    out << "user" << user << ',' << item << ',' << 1 + Below(3) << ',' << time << '\n';
  }
  static bool IsFragile(int item) { return item % 7 < 2; }
  // Stars depend on the user, the item and the delivery. So do returns, but not on the user.
  void Order(int order, std::ostream& out) {
    const int user = Below(kUsers);
    const int item = Like(user, kItems);
    const int days = 1 + Below(9);
    const bool dented = Below(10) < (IsFragile(item) ? 6 : 1);
    const int stars = 2 + user % 2 + item % 3 - (days > 7 ? 1 : 0);
    const bool returned = Below(20) < (dented || item % 5 == 0 ? 16 : 1);
    out << "user" << user << ',' << item << ",order" << order << ',' << days << ','
        << (dented ? "dented" : "whole") << ',' << stars << ',' << (returned ? "yes" : "no")
        << '\n';
  }
};

}  // namespace
}  // namespace cleave

int main(int argc, char** argv) {
  return cleave::GeneratorMain<cleave::Shop>("cleave-make-shop", argc, argv);
}
