#include "client/files/refusals.h"

#include <array>
#include <string_view>

#include "client/files/paths.h"
#include "client/files/text.h"
#include "common/status.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

struct Markup {
  std::string_view ending;
  std::string_view name;
  std::string_view networkx_reader;
};

constexpr auto kMarkups = std::to_array<Markup>({{".graphml", "GraphML", "read_graphml"},
                                                 {".graphmlz", "GraphML", "read_graphml"},
                                                 {".gexf", "GEXF", "read_gexf"},
                                                 {".gml", "GML", "read_gml"}});

absl::Status KeepsOldRows(const fs::path& folder, std::string_view format,
                          std::string_view how_to_export) {
  return BadInput(Printable(folder.string()), ": is ", format,
                  " table, whose files also hold deleted and replaced rows. Export its current "
                  "rows as Parquet, as with ",
                  how_to_export);
}

absl::Status CheckOneFolder(const fs::path& folder) {
  if (IsFolder(folder / "_temporary")) {
    return BadInput(
        Printable(folder.string()),
        ": has a folder _temporary, so the Spark or Hadoop job that writes it is still "
        "running or has failed, and rows may be missing. Let it finish, or write it again");
  }
  if (IsPartition(folder)) return absl::OkStatus();
  if (IsFolder(folder / "_delta_log")) {
    return KeepsOldRows(folder, "a Delta Lake",
                        "deltalake.DeltaTable(PATH).to_pandas().to_parquet(FILE), or Spark's "
                        "spark.read.format('delta').load(PATH).write.parquet(FOLDER)");
  }
  if (IsFolder(folder / ".hoodie")) {
    return KeepsOldRows(folder, "a Hudi",
                        "spark.read.format('hudi').load(PATH).write.parquet(FOLDER)");
  }
  const fs::path table = folder.filename() == "data" ? folder.parent_path() : folder;
  if (Expand(table, "metadata/*.metadata.json").empty()) return absl::OkStatus();
  return KeepsOldRows(table, "an Iceberg", "spark.table(NAME).write.parquet(FOLDER)");
}

}  // namespace

absl::Status CheckNotMarkup(const fs::path& file) {
  const fs::path ending = PlainName(file).extension();
  for (const Markup& markup : kMarkups) {
    if (ending != markup.ending) continue;
    return BadInput(Printable(file.string()), ": is ", markup.name,
                    ", which Cleave does not read. Convert it to tables in Python: g = networkx.",
                    markup.networkx_reader,
                    "(FILE); networkx.to_pandas_edgelist(g, 'src', 'dst').to_csv('edges.csv'); "
                    "pandas.DataFrame({**row, 'id': id} for id, row in "
                    "g.nodes(data=True)).to_csv('nodes.csv')");
  }
  return absl::OkStatus();
}

absl::Status CheckPlainParts(const std::set<fs::path>& folders) {
  std::set<fs::path> checked;
  for (const fs::path& folder : folders) {
    for (fs::path place = folder.has_filename() ? folder : folder.parent_path();
         checked.insert(place).second; place = place.parent_path()) {
      CLEAVE_RETURN_IF_ERROR(CheckOneFolder(place));
      if (!IsPartition(place)) break;
    }
  }
  return absl::OkStatus();
}

}  // namespace cleave
