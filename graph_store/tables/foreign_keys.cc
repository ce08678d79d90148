#include "graph_store/tables/foreign_keys.h"

#include <set>

#include "graph_store/names.h"

namespace cleave::store {

std::string KeyEdgeName(const std::string& type, const std::string& column) {
  return type.empty() ? column : absl::StrCat(type, ".", column);
}

std::vector<int32_t> InOrderOfTimes(std::span<const int32_t> givers) {
  std::multimap<int32_t, int32_t> takers;
  for (int32_t type = 0; const int32_t giver : givers) takers.emplace(giver, type++);
  // A breadth-first search, from -1 and then from the types that take no times.
  std::vector<int32_t> order = {-1};
  for (size_t next = 0; next < order.size(); ++next) {
    for (auto [taker, end] = takers.equal_range(order[next]); taker != end; ++taker) {
      order.push_back(taker->second);
    }
  }
  std::erase_if(order, [&](int32_t type) { return type < 0 || givers[type] < 0; });
  return order;
}

ForeignKey::ForeignKey(const v1::VertexChunk& chunk, const v1::Reference& reference,
                       const ScratchDisk& disk)
    : file_(chunk.origin().file()),
      column_(reference.column()),
      referred_type_(reference.type()),
      chunks_(disk) {}

absl::Status ForeignKey::Refuse(std::string_view problem) const {
  return BadInput(file_, ", column ", column_, ": ", problem);
}

absl::Status ForeignKey::Add(const v1::VertexChunk& chunk, const v1::Reference& reference) {
  const v1::RowOrigin& origin = chunk.origin();
  if (reference.type() != referred_type_) {
    return Refuse(absl::StrCat("it refers to ", Quoted(referred_type_), " here, but to ",
                               Quoted(reference.type()), " in ", origin.file()));
  }
  CLEAVE_RETURN_IF_ERROR(
      ColumnView::Check(origin, column_, reference.keys(), chunk.rows()).status());
  v1::VertexChunk kept;
  *kept.mutable_origin() = origin;
  // A key's column may be named like a standard one that the file has under another name.
  kept.mutable_origin()->clear_column_names();
  kept.set_rows(chunk.rows());
  *kept.mutable_ids() = chunk.ids();
  *kept.add_references() = reference;
  chunks_.Add(kept);
  return absl::OkStatus();
}

absl::Status ForeignKey::LookUp(const v1::VertexChunk& chunk, const KnownVertices& from,
                                const KnownVertices& to, Rows& rows, BadRows& unlinked) const {
  const v1::RowOrigin& origin = chunk.origin();
  CLEAVE_ASSIGN_OR_RETURN(const auto ids,
                          ColumnView::Check(origin, "id", chunk.ids(), chunk.rows()));
  CLEAVE_ASSIGN_OR_RETURN(
      const auto keys,
      ColumnView::Check(origin, column_, chunk.references(0).keys(), chunk.rows()));
  for (int64_t row = 0; row < chunk.rows(); ++row) {
    CLEAVE_ASSIGN_OR_RETURN(const int64_t source, from.find(origin, "id", ids, row));
    if (source == KnownVertices::kAbsent) continue;  // A later chunk has removed it.
    int64_t destination = KnownVertices::kAbsent;
    if (keys.Has(row)) {
      CLEAVE_ASSIGN_OR_RETURN(destination, to.find(origin, column_, keys, row));
    }
    if (destination != KnownVertices::kAbsent) {
      rows.sources.push_back(source);
      rows.destinations.push_back(destination);
      continue;
    }
    rows.unlinked.push_back(source);
    rows.dangling += keys.Has(row) ? 1 : 0;
    unlinked.Note([&] {
      return BadCell(origin, row, column_,
                     keys.Has(row) ? absl::StrCat("no vertex of type ", Quoted(to.name),
                                                  " has the id ", Quoted(keys.At(row).ToString()))
                                   : "the key is missing");
    });
  }
  return absl::OkStatus();
}

absl::Status ForeignKey::ForEach(const KnownVertices& from, const KnownVertices& to,
                                 Sink<Rows> sink) const {
  BadRows allowed;
  return chunks_.ForEach([&](const v1::VertexChunk& chunk) -> absl::Status {
    Rows rows;
    CLEAVE_RETURN_IF_ERROR(LookUp(chunk, from, to, rows, allowed));
    return sink(rows);
  });
}

absl::Status ForeignKey::GiveTimes(const KnownVertices& from, const KnownVertices& to) const {
  BadRows unlinked;
  CLEAVE_RETURN_IF_ERROR(chunks_.ForEach([&](const v1::VertexChunk& chunk) -> absl::Status {
    Rows rows;
    CLEAVE_RETURN_IF_ERROR(LookUp(chunk, from, to, rows, unlinked));
    for (size_t i = 0; i < rows.sources.size(); ++i) {
      from.times[rows.sources[i]] = to.times[rows.destinations[i]];
    }
    return absl::OkStatus();
  }));
  return unlinked.Check(
      "This key gives the row its time, and every target would see a row that has none. Remove "
      "such rows or correct their keys, or give the table a column of times in place of time_from");
}

absl::Status AddForeignKeys(const v1::VertexChunk& chunk, const std::string& type,
                            const ScratchDisk& disk, ForeignKeys& keys) {
  const v1::RowOrigin& origin = chunk.origin();
  std::set<std::string_view> columns;
  for (const v1::Reference& reference : chunk.references()) {
    CLEAVE_RETURN_IF_ERROR(Annotate(CheckName("key's column", reference.column()), origin.file()));
    if (!columns.insert(reference.column()).second) {
      return BadCell(origin, 0, reference.column(), "two references have this column");
    }
    ForeignKey& key =
        keys.try_emplace({type, reference.column()}, chunk, reference, disk).first->second;
    CLEAVE_RETURN_IF_ERROR(key.Add(chunk, reference));
  }
  return absl::OkStatus();
}

}  // namespace cleave::store
