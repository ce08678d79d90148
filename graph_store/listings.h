#pragma once

// Lists the datasets and the jobs' results that the store holds. catalog.proto has the contracts of
// ListDatasets and ListResults, which answer a page at a time.

#include <cstdint>
#include <string>
#include <vector>

#include "cleave/v1/catalog.pb.h"
#include "graph_store/database.h"

namespace cleave::store {

// Every dataset's name, sorted. It is cheap, since it reads only keys.
absl::StatusOr<std::vector<std::string>> DatasetNames(const Database& database);
// The stored size of all of a dataset's versions and their layouts.
absl::StatusOr<int64_t> DatasetBytes(const Database& database, const std::string& name);

absl::StatusOr<v1::ListDatasetsResponse> ListDatasets(const Database& database,
                                                      const v1::ListDatasetsRequest& request = {});
absl::StatusOr<v1::ListResultsResponse> ListResults(const Database& database,
                                                    const v1::ListResultsRequest& request = {});

}  // namespace cleave::store
