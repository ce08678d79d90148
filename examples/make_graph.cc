// Writes a dataset of communities. A vertex's own features only hint at its community, and most of
// its neighbours share it, so a GNN does far better than the features alone.

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <random>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace {

constexpr char kUsage[] =
    "Usage: cleave-make-graph DIR [--vertices 5000] [--degree 12] [--features 32] [--classes 6]\n"
    "                             [--seed 0]\n"
    "Writes a community graph to DIR as nodes.csv, edges.csv and dataset.yaml.\n";

constexpr double kShareOfEdgesInCommunity = 0.7;
// The length of a community's mean feature vector. Each feature's noise has deviation 1.
constexpr double kSignal = 1.4;

struct Options {
  std::filesystem::path folder;
  int64_t vertices = 5000;
  int64_t degree = 12;  // The mean, counting both directions.
  int64_t features = 32;
  int64_t classes = 6;
  int64_t seed = 0;
};

struct Flag {
  std::string_view name;
  int64_t Options::* value;
  int64_t low;
  int64_t high;
};

constexpr std::array<Flag, 5> kFlags = {{
    {"--vertices", &Options::vertices, 2, 1'000'000'000},
    {"--degree", &Options::degree, 0, 10'000},
    {"--features", &Options::features, 1, 10'000},
    {"--classes", &Options::classes, 1, 10'000},
    {"--seed", &Options::seed, 0, INT64_MAX},
}};

int64_t ParseValue(const Flag& flag, std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error == std::errc() && end == text.end() && value >= flag.low && value <= flag.high) {
    return value;
  }
  throw std::invalid_argument(std::string(flag.name) + " takes a whole number from " +
                              std::to_string(flag.low) + " to " + std::to_string(flag.high));
}

Options Parse(const std::vector<std::string_view>& words) {
  Options options;
  for (size_t at = 0; at < words.size(); ++at) {
    const auto flag = std::ranges::find(kFlags, words[at], &Flag::name);
    if (flag != kFlags.end()) {
      ++at;
      options.*flag->value = ParseValue(*flag, at < words.size() ? words[at] : "");
    } else if (options.folder.empty() && !words[at].starts_with('-')) {
      options.folder = words[at];
    } else {
      throw std::invalid_argument("unexpected argument " + std::string(words[at]));
    }
  }
  if (options.folder.empty()) throw std::invalid_argument("DIR is required");
  if (options.vertices < 2 * options.classes) {
    throw std::invalid_argument("--vertices must be at least twice --classes");
  }
  return options;
}

// Vertices are dealt into communities by their place in a shuffled order: place p is in community
// p % classes. Ids therefore say nothing about communities.
class Generator {
 public:
  explicit Generator(const Options& options)
      : options_(options), random_(options.seed), id_at_(options.vertices) {
    std::iota(id_at_.begin(), id_at_.end(), 0);
    std::ranges::shuffle(id_at_, random_);
  }

  void WriteVertices(std::ostream& file) {
    const int64_t width = options_.features;
    std::normal_distribution<double> normal;
    std::vector<double> means(options_.classes * width);
    for (double& mean : means) mean = normal(random_) * kSignal / std::sqrt(width);

    constexpr std::array kSplits = {"train", "train", "train", "val", "test"};
    file << "id,label,split";
    for (int64_t column = 0; column < width; ++column) file << ",x" << column;
    file << '\n' << std::fixed << std::setprecision(3);
    for (int64_t place = 0; place < options_.vertices; ++place) {
      const int64_t community = place % options_.classes;
      file << id_at_[place] << ",community-" << community << ','
           << kSplits[place / options_.classes % kSplits.size()];
      for (int64_t column = 0; column < width; ++column) {
        file << ',' << means[community * width + column] + normal(random_);
      }
      file << '\n';
    }
  }

  void WriteEdges(std::ostream& file) {
    std::bernoulli_distribution stays_inside(kShareOfEdgesInCommunity);
    file << "src,dst\n";
    for (int64_t edge = 0; edge < options_.vertices * options_.degree / 2; ++edge) {
      const int64_t source = Below(options_.vertices);
      const bool inside = stays_inside(random_);
      int64_t destination = source;
      while (destination == source) {
        destination = inside ? MemberOf(source % options_.classes) : Below(options_.vertices);
      }
      file << id_at_[source] << ',' << id_at_[destination] << '\n';
    }
  }

 private:
  int64_t Below(int64_t bound) {
    return std::uniform_int_distribution<int64_t>(0, bound - 1)(random_);
  }

  int64_t MemberOf(int64_t community) {
    const int64_t size = (options_.vertices - community - 1) / options_.classes + 1;
    return community + options_.classes * Below(size);
  }

  Options options_;
  std::mt19937_64 random_;
  std::vector<int64_t> id_at_;
};

template <typename Writer>
void WriteFile(const std::filesystem::path& path, const Writer& write) {
  std::ofstream file(path);
  write(file);
  file.close();
  if (!file) throw std::runtime_error("cannot write " + path.string());
}

void WriteDataset(const Options& options) {
  std::filesystem::create_directories(options.folder);
  Generator generator(options);
  WriteFile(options.folder / "nodes.csv", [&](auto& file) { generator.WriteVertices(file); });
  WriteFile(options.folder / "edges.csv", [&](auto& file) { generator.WriteEdges(file); });
  WriteFile(options.folder / "dataset.yaml", [](auto& file) {
    file << "nodes:\n  - {file: nodes.csv}\nedges:\n  - {file: edges.csv, undirected: true}\n";
  });
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::vector<std::string_view> words(argv + 1, argv + argc);
    if (std::ranges::count(words, "--help") + std::ranges::count(words, "-h") > 0) {
      std::cout << kUsage;
    } else {
      WriteDataset(Parse(words));
    }
    return 0;
  } catch (const std::invalid_argument& error) {
    std::cerr << "cleave-make-graph: " << error.what() << '\n' << kUsage;
    return 2;
  } catch (const std::exception& error) {
    std::cerr << "cleave-make-graph: " << error.what() << '\n';
    return 1;
  }
}
