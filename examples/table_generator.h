#pragma once

// What the programs that write the examples' CSV tables have in common.

#include <cstdint>
#include <exception>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string_view>
#include <utility>

#include "common/graph/keyed_random.h"

namespace cleave {

class TableGenerator {
 public:
  explicit TableGenerator(std::filesystem::path folder) : folder_(std::move(folder)) {}

 protected:
  // Starts a file in the folder. The stream throws if a write fails.
  std::ofstream Open(std::string_view name, std::string_view header) const {
    std::ofstream file(folder_ / name);
    file.exceptions(std::ios::failbit);
    file << header << '\n';
    return file;
  }

  // The next random number from 0 to bound - 1. Every run draws the same ones.
  int Below(int bound) { return static_cast<int>(random_.Below(bound, draws_++)); }

 private:
  const std::filesystem::path folder_;
  const KeyedRandom random_{0, Purpose::kSplit};
  int64_t draws_ = 0;
};

// The main of `program FOLDER`, which calls the generator's Write.
template <typename Generator>
int GeneratorMain(std::string_view program, int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: " << program << " FOLDER\n";
    return 2;
  }
  Generator(argv[1]).Write();
  return 0;
} catch (const std::exception& error) {
  std::cerr << program << ": " << error.what() << '\n';
  return 1;
}

}  // namespace cleave
