#include "common/job/planning/choice_lines.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "google/protobuf/text_format.h"

namespace cleave {
namespace {

// Appends "KEY VALUE" for each key under `chosen` that `stated` lacks.
void ListChosen(const google::protobuf::Message& stated, const google::protobuf::Message& chosen,
                std::vector<std::string>& keys) {
  const google::protobuf::Reflection& values = *chosen.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  values.ListFields(chosen, &fields);
  for (const google::protobuf::FieldDescriptor* field : fields) {
    if (field->is_repeated() ? values.FieldSize(stated, field) > 0 : values.HasField(stated, field))
      continue;
    if (field->message_type() != nullptr) {
      ListChosen(values.GetMessage(stated, field), values.GetMessage(chosen, field), keys);
      continue;
    }
    std::vector<std::string> items(field->is_repeated() ? values.FieldSize(chosen, field) : 1);
    for (int i = 0; i < std::ssize(items); ++i) {
      google::protobuf::TextFormat::PrintFieldValueToString(
          chosen, field, field->is_repeated() ? i : -1, &items[i]);
      std::erase(items[i], '"');
    }
    keys.push_back(absl::StrCat(field->name(), " ", absl::StrJoin(items, "/")));
  }
}

}  // namespace

std::vector<std::string> DescribeChoices(const v1::JobConfig& stated, const v1::JobConfig& chosen) {
  std::vector<std::string> choices;
  const auto explain = [&](const char* section, const auto& before, const auto& after) {
    std::vector<std::string> keys;
    ListChosen(before, after, keys);
    if (!keys.empty())
      choices.push_back(absl::StrCat("chose for ", section, ": ", absl::StrJoin(keys, ", ")));
  };
  explain("model", stated.model(), chosen.model());
  explain("sampler", stated.sampler(), chosen.sampler());
  explain("link", stated.link(), chosen.link());
  explain("train", stated.train(), chosen.train());
  explain("eval", stated.eval(), chosen.eval());
  explain("parallel", stated.parallel(), chosen.parallel());
  return choices;
}

}  // namespace cleave
