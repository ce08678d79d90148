#include "client/sweep/grid.h"

#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "client/files/text.h"
#include "client/files/yaml_file.h"
#include "client/files/yaml_json.h"
#include "common/status.h"

namespace cleave {
namespace {

absl::StatusOr<KeyValue> KeyValueOf(const std::string& key, const YAML::Node& item) {
  CLEAVE_ASSIGN_OR_RETURN(nlohmann::json value, YamlToJson(item, key));
  // A bare word stays as it was typed, since only its key knows whether 007 is a number.
  if (item.IsScalar() && item.Tag() == "?") return KeyValue{key, item.Scalar(), std::move(value)};
  YAML::Emitter text;
  EmitJson(value, text);
  return KeyValue{key, text.c_str(), std::move(value)};
}

absl::StatusOr<GridAxis> ParseAxis(std::string_view list) {
  constexpr char kForm[] = "it must be KEY=[A, B], in quotes, as in 'model.hidden=[64, 128]'";
  const size_t equals = list.find('=');
  list = absl::StripTrailingAsciiWhitespace(list);
  if (equals == std::string_view::npos || !list.ends_with(']')) return BadInput(kForm);
  const std::string key(absl::StripAsciiWhitespace(list.substr(0, equals)));
  CLEAVE_ASSIGN_OR_RETURN(const YAML::Node values, ParseYaml(std::string(list.substr(equals + 1))));
  if (!values.IsSequence()) return BadInput(kForm);
  if (values.size() == 0) return BadInput("the list is empty");
  GridAxis axis;
  for (const auto& item : values) {
    CLEAVE_ASSIGN_OR_RETURN(axis.emplace_back(), KeyValueOf(key, item));
  }
  return axis;
}

// Job keys ignore case, but a module's arguments do not.
std::string CanonicalKey(const std::string& key) {
  std::string lower = absl::AsciiStrToLower(key);
  constexpr std::string_view kArguments = ".args.";
  const size_t start = lower.find(kArguments);
  if (start == std::string::npos) return lower;
  return lower.substr(0, start + kArguments.size()) + key.substr(start + kArguments.size());
}

// Reads the lists of several flags, and counts the runs that they make together.
class AxisReader {
 public:
  explicit AxisReader(int seeds) : runs_(seeds), has_seeds_(seeds > 1) {}

  absl::StatusOr<std::vector<GridAxis>> Read(std::string_view flag,
                                             const std::vector<std::string>& lists) {
    std::vector<GridAxis> axes;
    for (const std::string& list : lists) {
      absl::StatusOr<GridAxis> axis = ParseAxis(list);
      CLEAVE_RETURN_IF_ERROR(Annotate(axis.ok() ? Admit(*axis) : axis.status(),
                                      absl::StrCat(flag, " ", Quoted(list))));
      axes.push_back(*std::move(axis));
    }
    return axes;
  }

  double runs() const { return runs_; }

 private:
  absl::Status Admit(const GridAxis& axis) {
    const std::string key = CanonicalKey(axis.front().key);
    if (key == "name") return BadInput("a sweep names its own jobs, after --name");
    if (key == "train.seed" && has_seeds_) return BadInput("--seeds varies that key already");
    if (!keys_.insert(key).second) return BadInput("that key is varied twice");
    runs_ *= static_cast<double>(axis.size());
    return absl::OkStatus();
  }

  double runs_;  // An integer could overflow.
  const bool has_seeds_;
  std::set<std::string> keys_;
};

std::vector<GridPoint> AllPoints(const std::vector<GridAxis>& axes) {
  std::vector<GridPoint> points(1);
  for (const GridAxis& axis : axes) {
    std::vector<GridPoint> longer;
    for (const GridPoint& point : points) {
      for (const KeyValue& value : axis) longer.emplace_back(point).push_back(value);
    }
    points = std::move(longer);
  }
  return points;
}

}  // namespace

std::string LabelOf(const GridPoint& point) {
  return absl::StrJoin(point, " ", [](std::string* label, const KeyValue& own) {
    absl::StrAppend(label, Printable(own.key), "=", Printable(own.text));
  });
}

absl::StatusOr<SweepGrid> SweepGrid::Parse(const std::vector<std::string>& varied,
                                           const std::vector<std::string>& averaged, int seeds) {
  AxisReader reader(seeds);
  CLEAVE_ASSIGN_OR_RETURN(const auto varied_axes, reader.Read("--vary", varied));
  CLEAVE_ASSIGN_OR_RETURN(const auto averaged_axes, reader.Read("--average", averaged));
  if (reader.runs() > kMaxSweepRuns) {
    return BadInput("the sweep has ", reader.runs(), " runs, and the most is ", kMaxSweepRuns,
                    "; vary fewer keys, or give fewer values");
  }
  return SweepGrid{AllPoints(varied_axes), AllPoints(averaged_axes), seeds};
}

}  // namespace cleave
