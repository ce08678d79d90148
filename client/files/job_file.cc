#include "client/files/job_file.h"

#include <set>
#include <span>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/files/file_system.h"
#include "client/files/text.h"
#include "client/files/yaml_file.h"
#include "client/files/yaml_json.h"
#include "common/job/job_config.h"
#include "common/job/planning/inheritance.h"
#include "common/job/validation/complete_config.h"
#include "common/status.h"

namespace cleave {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

constexpr char kModulePathKey[] = "module_path";

std::vector<std::string> KeysIn(const Descriptor& section) {
  std::vector<std::string> keys;
  keys.reserve(section.field_count());
  for (int i = 0; i < section.field_count(); ++i) keys.emplace_back(section.field(i)->name());
  return keys;
}

bool IsDataset(const FieldDescriptor& field) {
  return field.message_type() == v1::DatasetRef::descriptor();
}

// A file has these as a map from the type to its list.
bool IsFanoutsByType(const FieldDescriptor& field) {
  return field.message_type() == v1::TypeFanouts::descriptor();
}

bool IsSection(const FieldDescriptor& field) {
  return field.message_type() != nullptr && !IsDataset(field) && !IsFanoutsByType(field);
}

// A file has these as a map, and a config as JSON text.
bool IsArguments(const FieldDescriptor& field) { return field.name() == "args"; }

bool IsFanouts(std::string_view key) { return key == "sampler.fanouts" || key == "sampler.fanout"; }

// Whether a key holds the user's own text. Others hold Cleave's keywords, which ignore case.
bool IsUsersText(const FieldDescriptor& field) {
  return field.name() == "target" || field.name() == "name" || field.name() == "split" ||
         field.name() == "module" || field.name() == "from_type" ||
         field.full_name() == "cleave.v1.RecommendConfig.type";
}

// The sections, outermost first, that lead from `section` to a key named `leaf`. Empty if none do.
std::vector<std::string_view> SectionsAbove(const Descriptor& section, std::string_view leaf) {
  std::vector<std::string_view> deeper;
  for (int i = 0; i < section.field_count(); ++i) {
    const FieldDescriptor& home = *section.field(i);
    if (!IsSection(home)) continue;
    if (home.message_type()->FindFieldByName(leaf) != nullptr) return {home.name()};
    if (!deeper.empty()) continue;
    deeper = SectionsAbove(*home.message_type(), leaf);
    if (!deeper.empty()) deeper.insert(deeper.begin(), home.name());
  }
  return deeper;
}

// Refuses a key that `section` lacks but another section has.
absl::Status CheckPlacement(const Descriptor& section, std::string_view prefix,
                            std::string_view key) {
  if (section.FindFieldByName(key) != nullptr) return absl::OkStatus();
  const std::string_view leaf = key.substr(key.rfind('.') + 1);
  const auto homes = SectionsAbove(*v1::JobConfig::descriptor(), leaf);
  if (homes.empty()) return absl::OkStatus();
  return BadInput("unknown key ", Quoted(absl::StrCat(prefix, key)), "; did you mean '",
                  absl::StrJoin(homes, "."), ".", leaf, "'? In a file that is ",
                  absl::StrJoin(homes, ": {"), ": {", leaf, ": ...",
                  std::string(homes.size(), '}'));
}

absl::Status PutArguments(Message& section, const FieldDescriptor* field, const std::string& key,
                          const YAML::Node& value) {
  if (!value.IsMap()) {
    return BadInput(key, " is ", Describe(value), "; it must be a map, such as {heads: 4}");
  }
  CLEAVE_ASSIGN_OR_RETURN(const nlohmann::json arguments, YamlToJson(value, key));
  section.GetReflection()->SetString(&section, field, arguments.dump());
  return absl::OkStatus();
}

// Sets the argument that `path` leads to, and keeps the others. Null is a value like any other.
absl::Status PutOneArgument(Message& section, const FieldDescriptor* field, std::string key,
                            std::span<const std::string_view> path, const std::string& text) {
  const google::protobuf::Reflection& fields = *section.GetReflection();
  auto arguments = nlohmann::json::parse(fields.GetString(section, field), nullptr, false);
  if (arguments.is_discarded()) arguments = nullptr;
  nlohmann::json* place = &arguments;
  for (const std::string_view name : path) {
    if (!place->is_object() && !place->is_null()) return BadInput(key, " has no keys under it");
    if (name.empty() || !IsText(name)) return BadInput("a name must follow '", key, ".'");
    place = &(*place)[std::string(name)];
    absl::StrAppend(&key, ".", Printable(name));
  }
  CLEAVE_ASSIGN_OR_RETURN(const YAML::Node value, ParseYaml(text));
  CLEAVE_ASSIGN_OR_RETURN(*place, YamlToJson(value, key));
  fields.SetString(&section, field, arguments.dump());
  return absl::OkStatus();
}

// Sets a singular field, or appends to a repeated one.
absl::Status PutScalar(Message& section, const FieldDescriptor* field, std::string_view key,
                       const YAML::Node& value) {
  const google::protobuf::Reflection& fields = *section.GetReflection();
  const auto must_be = [&](std::string_view what) {
    return BadInput(key, field->is_repeated() ? " has " : " is ", Describe(value), "; it must be ",
                    what);
  };
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
    if (!value.IsScalar()) return must_be("a word");
    if (field->is_repeated()) {
      fields.AddString(&section, field, value.Scalar());
    } else {
      const bool users =
          IsUsersText(*field) || key == "train.init_from" || key == "resources.memory";
      fields.SetString(&section, field,
                       users ? value.Scalar() : absl::AsciiStrToLower(value.Scalar()));
    }
    return absl::OkStatus();
  }
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_BOOL) {
    bool truth = false;
    if (!YAML::convert<bool>::decode(value, truth)) return must_be("true or false");
    fields.SetBool(&section, field, truth);
    return absl::OkStatus();
  }
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE) {
    double number = 0;
    if (!absl::SimpleAtod(value.Scalar(), &number)) return must_be("a number, such as 0.01");
    if (field->is_repeated()) {
      fields.AddDouble(&section, field, number);
    } else {
      fields.SetDouble(&section, field, number);
    }
    return absl::OkStatus();
  }
  const std::optional<int64_t> number = ParseWholeNumber(value.Scalar());
  if (!number) return must_be("a whole number");
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT64) {
    fields.SetInt64(&section, field, *number);
  } else if (!std::in_range<int32_t>(*number)) {
    return must_be("a whole number that fits in 32 bits");
  } else if (field->is_repeated()) {
    fields.AddInt32(&section, field, static_cast<int32_t>(*number));
  } else {
    fields.SetInt32(&section, field, static_cast<int32_t>(*number));
  }
  return absl::OkStatus();
}

absl::Status PutList(Message& section, const FieldDescriptor* field, const std::string& key,
                     const YAML::Node& value) {
  const bool of_names = field->cpp_type() == FieldDescriptor::CPPTYPE_STRING;
  const bool is_one = of_names || (field->name() == "fanouts" && ParseWholeNumber(value.Scalar()));
  if (is_one && value.IsScalar()) return PutScalar(section, field, key, value);
  if (!value.IsSequence()) {
    return BadInput(key, " is ", Describe(value), "; it must be a list, such as ",
                    of_names ? "[a, b]" : "[15, 10, 5]");
  }
  for (const auto& item : value) CLEAVE_RETURN_IF_ERROR(PutScalar(section, field, key, item));
  return absl::OkStatus();
}

absl::Status PutFanoutsByType(v1::SamplerConfig& sampler, const std::string& key,
                              const YAML::Node& value) {
  if (!value.IsMap()) {
    return BadInput(key, " is ", Describe(value),
                    "; it must map edge types to fanouts, as in {cites: [10, 5]}");
  }
  for (const auto& entry : value) {
    v1::TypeFanouts& own = *sampler.add_by_type();
    own.set_type(entry.first.Scalar());
    CLEAVE_RETURN_IF_ERROR(PutList(own, v1::TypeFanouts::descriptor()->FindFieldByName("fanouts"),
                                   key + "." + own.type(), entry.second));
  }
  return absl::OkStatus();
}

// Gathers a file's keys, and then the overrides, into a job.
class JobBuilder {
 public:
  explicit JobBuilder(JobFile start) : job_(std::move(start)), infers_(IsInference(job_.config)) {}

  absl::Status OverrideAll(const std::vector<std::string>& overrides) {
    folder_ = ".";
    for (const std::string& assignment : overrides) {
      CLEAVE_RETURN_IF_ERROR(
          Annotate(Override(assignment), absl::StrCat("--set ", Printable(assignment))));
    }
    if (infers_) job_.config.mutable_infer();
    return absl::OkStatus();
  }

  absl::Status ReadFile(const std::filesystem::path& path) {
    CLEAVE_ASSIGN_OR_RETURN(const std::string text, ReadYamlText(path));
    CLEAVE_ASSIGN_OR_RETURN(const YAML::Node root, ParseYaml(text));
    folder_ = job_.base = path.has_parent_path() ? path.parent_path() : ".";
    if (root.IsMap()) CLEAVE_RETURN_IF_ERROR(TakeModulePath(root));
    // A pipe has no folder of its own.
    if (!IsUri(path) && IsFile(path)) AddModuleFolder(".");
    if (root.IsNull()) return absl::OkStatus();
    if (!root.IsMap()) {
      return BadInput("is ", Describe(root), "; a job is a map of keys, such as 'dataset: PATH'");
    }
    return SetAll(job_.config, "", root);
  }

  absl::Status Override(std::string_view assignment) {
    const size_t equals = assignment.find('=');
    if (equals == std::string_view::npos) return BadInput("it must be KEY=VALUE");
    const std::vector<std::string_view> names =
        absl::StrSplit(absl::StripAsciiWhitespace(assignment.substr(0, equals)), '.');
    const std::string text(absl::StripAsciiWhitespace(assignment.substr(equals + 1)));
    if (text.empty()) return BadInput("the value is empty; null restores the default");

    Message* section = &job_.config;
    const FieldDescriptor* field = nullptr;
    std::string prefix;
    for (size_t depth = 0; depth < names.size(); ++depth) {
      const std::string name = absl::AsciiStrToLower(names[depth]);
      if (field != nullptr) {
        if (IsArguments(*field)) {
          return PutOneArgument(*section, field, absl::StrCat(prefix, field->name()),
                                std::span(names).subspan(depth), text);
        }
        if (!IsSection(*field)) return BadInput(prefix, field->name(), " has no keys under it");
        section = section->GetReflection()->MutableMessage(section, field);
        absl::StrAppend(&prefix, field->name(), ".");
      }
      const Descriptor& keys = *section->GetDescriptor();
      CLEAVE_RETURN_IF_ERROR(CheckPlacement(keys, prefix, name));
      field = keys.FindFieldByName(name);
      if (field == nullptr) return UnknownKey(name, KeysIn(keys), prefix);
    }
    const std::string key = absl::StrCat(prefix, field->name());
    if (IsDataset(*field)) job_.base = ".";
    // A path or a name may hold " #" or ": ", which YAML would take for syntax.
    const bool verbatim = IsDataset(*field) || (key == "name" && text != "null");
    if (verbatim && text[0] != '"' && text[0] != '\'') {
      return Set(*section, field, key, YAML::Node(text));
    }
    CLEAVE_ASSIGN_OR_RETURN(const YAML::Node value, ParseYaml(text));
    return Set(*section, field, key, value);
  }

  absl::StatusOr<JobFile> Finish() {
    if (job_.dataset.empty()) {
      return BadInput("key 'dataset' is missing; give a dataset's folder or its name");
    }
    LeaveLayersOpen();
    job_.stated = job_.config;
    CLEAVE_ASSIGN_OR_RETURN(job_.config, CompleteJobConfig(job_.config));
    if (!empty_lists_.empty()) {
      return BadInput(*empty_lists_.begin(), " has 0 entries but model.layers is ",
                      job_.config.model().layers(), "; give one for each layer");
    }
    return job_;
  }

 private:
  // Reads that key, and removes it from the file's.
  absl::Status TakeModulePath(YAML::Node root) {
    LowerKeys(root);
    const YAML::Node given = std::as_const(root)[kModulePathKey];
    if (!given) return absl::OkStatus();
    for (const YAML::Node& folder : given.IsSequence() ? given.as<std::vector<YAML::Node>>()
                                                       : std::vector<YAML::Node>(1, given)) {
      if (!folder.IsScalar() || !IsText(folder.Scalar())) {
        return BadInput(kModulePathKey, " has ", Describe(folder),
                        "; it must be a folder, or a list of them");
      }
      AddModuleFolder(folder.Scalar());
    }
    root.remove(kModulePathKey);
    return absl::OkStatus();
  }

  void AddModuleFolder(const std::filesystem::path& folder) {
    if (IsUri(folder_ / folder)) return;
    std::error_code unreachable;
    const auto found =
        std::filesystem::weakly_canonical(std::filesystem::absolute(folder_ / folder), unreachable);
    if (!unreachable) job_.module_folders.push_back(found);
  }

  // In a config, a type's one fanout for all layers looks like a list that asks for one layer,
  // unless sampler.fanout stands beside it.
  void LeaveLayersOpen() {
    constexpr int kDefaultFanout = 10;
    const v1::SamplerConfig& sampler = job_.config.sampler();
    if (scalar_by_type_ && !sampler.by_type().empty() && sampler.fanouts().empty() &&
        !sampler.has_fanout() && !job_.config.model().has_layers()) {
      job_.config.mutable_sampler()->set_fanout(kDefaultFanout);
    }
  }

  // Either key replaces the other.
  absl::Status SetFanouts(const std::string& key, const YAML::Node& value) {
    v1::SamplerConfig& sampler = *job_.config.mutable_sampler();
    sampler.clear_fanout();
    sampler.clear_fanouts();
    if (value.IsNull()) return absl::OkStatus();
    const bool one_for_all = key == "sampler.fanout" || ParseWholeNumber(value.Scalar());
    const FieldDescriptor* field =
        v1::SamplerConfig::descriptor()->FindFieldByName(one_for_all ? "fanout" : "fanouts");
    if (one_for_all) return PutScalar(sampler, field, key, value);
    if (value.size() == 0) empty_lists_.insert(key);
    return PutList(sampler, field, key, value);
  }

  absl::Status SetSection(Message& section, const std::string& key, const YAML::Node& value) {
    const Descriptor& keys = *section.GetDescriptor();
    if (value.IsMap()) return SetAll(section, key + ".", value);
    if (value.IsScalar() && &keys == v1::ModuleConfig::descriptor()) {
      return PutScalar(section, keys.FindFieldByName("module"), key, value);
    }
    return BadInput(key, " is ", Describe(value),
                    "; it must be a map with keys from: ", absl::StrJoin(KeysIn(keys), ", "));
  }

  absl::Status SetAll(Message& section, const std::string& prefix, const YAML::Node& map) {
    const Descriptor& keys = *section.GetDescriptor();
    LowerKeys(map);
    for (const auto& entry : map) {
      CLEAVE_RETURN_IF_ERROR(CheckPlacement(keys, prefix, entry.first.Scalar()));
    }
    CLEAVE_RETURN_IF_ERROR(CheckKeys(map, KeysIn(keys), prefix));
    if (map["fanout"] && map["fanouts"]) {
      return BadInput("sampler.fanout and sampler.fanouts are both given; keep one");
    }
    for (const auto& entry : map) {
      const FieldDescriptor* field = keys.FindFieldByName(entry.first.Scalar());
      const std::string key = prefix + entry.first.Scalar();
      // Null can mean "no limit"; elsewhere it is more likely a value that was forgotten.
      const bool limit =
          key == "train.max_steps" || key == "train.patience" || key == "train.checkpoint_every";
      if (entry.second.IsNull() && !IsSection(*field) && !IsArguments(*field) && !limit) {
        return BadInput(key, " is empty; give it a value, or leave the key out");
      }
      CLEAVE_RETURN_IF_ERROR(Set(section, field, key, entry.second));
    }
    return absl::OkStatus();
  }

  // Replaces whatever `key` held. A null value leaves it absent.
  absl::Status Set(Message& section, const FieldDescriptor* field, const std::string& key,
                   const YAML::Node& value) {
    section.GetReflection()->ClearField(&section, field);
    std::erase_if(empty_lists_, [&](const std::string& list) { return list.starts_with(key); });
    if (IsFanouts(key)) return SetFanouts(key, value);
    if (value.IsNull()) return absl::OkStatus();
    if (IsArguments(*field)) return PutArguments(section, field, key, value);
    if (IsDataset(*field)) {
      if (!value.IsScalar()) {
        return BadInput(key, " is ", Describe(value), "; it must be a path or a name");
      }
      job_.dataset = value.Scalar();
      return absl::OkStatus();
    }
    if (IsSection(*field)) {
      return SetSection(*section.GetReflection()->MutableMessage(&section, field), key, value);
    }
    if (IsFanoutsByType(*field)) {
      CLEAVE_RETURN_IF_ERROR(PutFanoutsByType(*job_.config.mutable_sampler(), key, value));
      scalar_by_type_ = false;
      for (const auto& entry : value) scalar_by_type_ = scalar_by_type_ || entry.second.IsScalar();
      return absl::OkStatus();
    }
    if (key == "train.init_from" && value.IsScalar() && !NamesJob(value.Scalar(), folder_)) {
      if (IsUri(value.Scalar())) {
        CLEAVE_ASSIGN_OR_RETURN(*job_.config.mutable_train()->mutable_init_from(),
                                ResolvePath(value.Scalar()));
        return absl::OkStatus();
      }
      const std::filesystem::path model = std::filesystem::absolute(folder_ / value.Scalar());
      job_.config.mutable_train()->set_init_from(model.lexically_normal().string());
      return absl::OkStatus();
    }
    if (!field->is_repeated()) return PutScalar(section, field, key, value);
    return PutList(section, field, key, value);
  }

  JobFile job_;
  const bool infers_;
  std::filesystem::path folder_;  // What the paths being read are relative to.
  // Protobuf cannot tell these from absent lists.
  std::set<std::string> empty_lists_;
  bool scalar_by_type_ = false;  // Whether some edge type has one fanout for all layers.
};

void EmitList(const Message& section, const FieldDescriptor* field, YAML::Emitter& out) {
  const google::protobuf::Reflection& values = *section.GetReflection();
  out << YAML::Flow << (IsFanoutsByType(*field) ? YAML::BeginMap : YAML::BeginSeq);
  for (int i = 0; i < values.FieldSize(section, field); ++i) {
    if (IsFanoutsByType(*field)) {
      const auto& own =
          static_cast<const v1::TypeFanouts&>(values.GetRepeatedMessage(section, field, i));
      out << YAML::Key << YAML::DoubleQuoted << own.type() << YAML::Value
          << std::vector(own.fanouts().begin(), own.fanouts().end());
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
      out << YAML::DoubleQuoted << values.GetRepeatedString(section, field, i);
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE) {
      out << ShortestForm(values.GetRepeatedDouble(section, field, i));
    } else {
      out << absl::StrCat(values.GetRepeatedInt32(section, field, i));
    }
  }
  out << (IsFanoutsByType(*field) ? YAML::EndMap : YAML::EndSeq);
}

void EmitKeys(const Message& section, YAML::Emitter& out) {
  const google::protobuf::Reflection& values = *section.GetReflection();
  std::vector<const FieldDescriptor*> present;
  values.ListFields(section, &present);
  for (const FieldDescriptor* field : present) {
    if (IsDataset(*field)) continue;
    out << YAML::Key << std::string(field->name()) << YAML::Value;
    if (IsSection(*field)) {
      out << YAML::BeginMap;
      EmitKeys(values.GetMessage(section, field), out);
      out << YAML::EndMap;
    } else if (field->is_repeated()) {
      EmitList(section, field, out);
    } else if (IsArguments(*field)) {
      EmitJson(nlohmann::json::parse(values.GetString(section, field), nullptr, false), out);
    } else if (IsUsersText(*field)) {
      out << YAML::DoubleQuoted << values.GetString(section, field);
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
      out << values.GetString(section, field);
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_BOOL) {
      out << values.GetBool(section, field);
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE) {
      out << ShortestForm(values.GetDouble(section, field));
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT64) {
      out << absl::StrCat(values.GetInt64(section, field));
    } else {
      out << absl::StrCat(values.GetInt32(section, field));
    }
  }
}

}  // namespace

bool NamesJob(const std::string& model, const std::filesystem::path& base) {
  std::error_code ignored;
  return model.starts_with("job-") && Printable(model) == model &&
         !std::filesystem::exists(base / model, ignored);
}

absl::StatusOr<JobFile> ReadJobFile(const std::filesystem::path& path,
                                    const std::vector<std::string>& overrides) {
  const std::string name = Printable(path.string());
  JobBuilder builder({});
  CLEAVE_RETURN_IF_ERROR(Annotate(builder.ReadFile(path), name));
  CLEAVE_RETURN_IF_ERROR(builder.OverrideAll(overrides));
  absl::StatusOr<JobFile> job = builder.Finish();
  if (job.ok()) return job;
  return BadInput(name,
                  overrides.empty() ? ": " : " with --set: ", Printable(job.status().message()));
}

absl::StatusOr<JobFile> OverrideJob(JobFile job, const std::vector<std::string>& overrides) {
  JobBuilder builder(std::move(job));
  CLEAVE_RETURN_IF_ERROR(builder.OverrideAll(overrides));
  return builder.Finish();
}

std::string JobToYaml(v1::JobConfig config, const std::string& dataset,
                      const std::vector<std::filesystem::path>& module_folders) {
  if (IsInference(config)) {
    const v1::SamplerConfig sampler = config.sampler();
    config.clear_sampler();
    KeepTimeKeys(sampler, config);
    config.clear_train();
    config.clear_eval();
  }
  YAML::Emitter out;
  out << YAML::BeginMap << YAML::Key << "dataset" << YAML::Value << YAML::DoubleQuoted << dataset;
  if (!module_folders.empty() && !ModulesOf(config).empty()) {
    out << YAML::Key << kModulePathKey << YAML::Value << YAML::BeginSeq;
    for (const auto& folder : module_folders) out << YAML::DoubleQuoted << folder.string();
    out << YAML::EndSeq;
  }
  EmitKeys(config, out);
  out << YAML::EndMap;
  return absl::StrCat(out.c_str(), "\n");
}

}  // namespace cleave
