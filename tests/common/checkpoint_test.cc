#include <gtest/gtest.h>

#include <map>
#include <string>
#include <vector>

#include "common/checkpoint/checkpoint_format.h"
#include "common/rpc/bytes.h"

namespace cleave {
namespace {

using FloatsByName = std::map<std::string, std::vector<float>>;

// Format 1 is written out as protobuf's wire format, so that these tests do not follow a change to
// checkpoint.proto. Field numbers are below 16, and values and lengths below 128.
std::string WireInteger(int field, int value) {
  return {static_cast<char>(field << 3), static_cast<char>(value)};
}

std::string WireBytes(int field, std::string_view bytes) {
  return std::string{static_cast<char>(field << 3 | 2), static_cast<char>(bytes.size())}.append(
      bytes);
}

std::string WireFloats(int field, const std::vector<float>& values) {
  return WireBytes(field, AsBytes(values));
}

std::string Format1BeforeValidation() {
  return WireInteger(1, 1) + WireFloats(2, {1.5F, -2}) + WireFloats(3, {0.25F, 1e-40F}) +
         WireFloats(4, {3, 4});
}

FloatsByName StateOf(const v1::Checkpoint& checkpoint) {
  FloatsByName tensors;
  for (const v1::StateTensor& tensor : checkpoint.tensors()) {
    EXPECT_TRUE(AppendBytes(tensor.values(), tensors[tensor.name()]).ok());
  }
  return tensors;
}

TEST(CheckpointFormat, Format1OpensWithTheSameValues) {
  const auto opened =
      ParseCheckpoint(Format1BeforeValidation() + WireFloats(5, {5, 6}) + WireInteger(6, 7) +
                      WireBytes(7, "steps") + WireBytes(8, "validations") + WireInteger(9, 90) +
                      WireInteger(10, 100) + WireInteger(11, 110) + WireBytes(12, "stages") +
                      WireBytes(13, "model") + WireBytes(14, "report"));
  ASSERT_TRUE(opened.ok()) << opened.status();
  EXPECT_EQ(opened->format(), kCheckpointFormat);
  EXPECT_EQ(StateOf(*opened), (FloatsByName{{"weights", {1.5F, -2}},
                                            {"optimizer.exp_avg", {0.25F, 1e-40F}},
                                            {"optimizer.exp_avg_sq", {3, 4}},
                                            {"best_weights", {5, 6}}}));
  EXPECT_EQ(opened->format1_weights(), "");
  EXPECT_EQ(opened->best_step(), 7);
  EXPECT_EQ(opened->steps(), "steps");
  EXPECT_EQ(opened->validations(), "validations");
  EXPECT_EQ(opened->sampled_edges(), 90);
  EXPECT_EQ(opened->feature_rows_loaded(), 100);
  EXPECT_EQ(opened->bytes_exchanged(), 110);
  EXPECT_EQ(opened->stages(), "stages");
  EXPECT_EQ(opened->best_model(), "model");
  EXPECT_EQ(opened->report(), "report");
}

TEST(CheckpointFormat, Format1HasNoBestWeightsBeforeAValidation) {
  const auto opened = ParseCheckpoint(Format1BeforeValidation());
  ASSERT_TRUE(opened.ok()) << opened.status();
  EXPECT_EQ(opened->tensors_size(), 3);
  EXPECT_FALSE(StateOf(*opened).contains("best_weights"));
}

TEST(CheckpointFormat, AnyOptimisersStateSurvivesAndOlderWorkersSeeANewFormat) {
  v1::Checkpoint checkpoint;
  v1::StateTensor& tensor = *checkpoint.add_tensors();
  tensor.set_name("optimizer.momentum_buffer");
  tensor.set_values(AsBytes(std::vector<float>{8, 9}));
  const auto bytes = SerializeCheckpoint(checkpoint);
  ASSERT_TRUE(bytes.ok());
  EXPECT_TRUE(bytes->starts_with(WireInteger(1, 2)));
  const auto opened = ParseCheckpoint(*bytes);
  ASSERT_TRUE(opened.ok()) << opened.status();
  EXPECT_EQ(StateOf(*opened), (FloatsByName{{"optimizer.momentum_buffer", {8, 9}}}));
}

TEST(CheckpointFormat, RefusesDamageAndLaterFormats) {
  const std::string whole = Format1BeforeValidation();
  for (const std::string& bytes :
       {std::string(), whole.substr(0, whole.size() - 1), WireInteger(1, kCheckpointFormat + 1)}) {
    EXPECT_EQ(ParseCheckpoint(bytes).status().code(), absl::StatusCode::kDataLoss);
  }
}

TEST(CheckpointFormat, AdamsEmbeddingRecordsAreThoseOfFormat1) {
  EXPECT_EQ(EmbeddingRecordFloats(/*width=*/8, /*optimizer_states=*/2), 33);
}

}  // namespace
}  // namespace cleave
