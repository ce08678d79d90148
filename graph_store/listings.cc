#include "graph_store/listings.h"

#include <map>

#include "common/rpc/paging.h"
#include "graph_store/datasets.h"

namespace cleave::store {
namespace {

// What lies between a key's prefix and its first NUL, if it has one.
std::string NameIn(const std::string& key, std::string_view prefix) {
  return key.substr(prefix.size(), key.find('\0') - prefix.size());
}

}  // namespace

absl::StatusOr<std::vector<std::string>> DatasetNames(const Database& database) {
  CLEAVE_ASSIGN_OR_RETURN(auto names, Snapshot(database).Keys(kDatasetPrefix));
  for (std::string& key : names) key = NameIn(key, kDatasetPrefix);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

absl::StatusOr<int64_t> DatasetBytes(const Database& database, const std::string& name) {
  const Snapshot snapshot(database);
  CLEAVE_ASSIGN_OR_RETURN(const auto versions, snapshot.Scan(VersionsPrefix(name)));
  int64_t total = 0;
  for (const Record& version : versions) {
    CLEAVE_ASSIGN_OR_RETURN(auto records, LayoutsOf(snapshot, version.objects.front()));
    records.push_back(version);
    for (const Record& record : records) {
      CLEAVE_ASSIGN_OR_RETURN(const int64_t bytes, snapshot.Bytes(record));
      total += bytes;
    }
  }
  return total;
}

absl::StatusOr<v1::ListDatasetsResponse> ListDatasets(const Database& database,
                                                      const v1::ListDatasetsRequest& request) {
  CLEAVE_ASSIGN_OR_RETURN(const auto names, DatasetNames(database));
  v1::ListDatasetsResponse response;
  PageBudget budget(request.page_size());
  // A page's token is its first name.
  for (auto name = std::ranges::lower_bound(names, request.page_token()); name != names.end();
       ++name) {
    if (budget.IsFull()) {
      response.set_next_page_token(*name);
      break;
    }
    const Snapshot snapshot(database);
    absl::StatusOr<StoredDataset> latest = FindDataset(snapshot, *name);
    if (absl::IsNotFound(latest.status())) continue;  // It was deleted meanwhile.
    CLEAVE_RETURN_IF_ERROR(latest.status());
    CLEAVE_ASSIGN_OR_RETURN(const int64_t bytes, DatasetBytes(database, *name));
    CLEAVE_ASSIGN_OR_RETURN(const auto versions, snapshot.Keys(VersionsPrefix(*name)));
    v1::Dataset& listed = *response.add_datasets() = std::move(latest->description);
    listed.set_stored_bytes(bytes);
    listed.set_stored_versions(std::ssize(versions));
    budget.Take(listed.ByteSizeLong());
  }
  return response;
}

absl::StatusOr<v1::ListResultsResponse> ListResults(const Database& database,
                                                    const v1::ListResultsRequest& request) {
  const Snapshot snapshot(database);
  std::map<std::string, std::vector<Record>> by_job;
  for (const std::string_view prefix : {kCheckpointPrefix, kPartPrefix, kResultsPrefix}) {
    CLEAVE_ASSIGN_OR_RETURN(auto records, snapshot.Scan(prefix));
    for (Record& record : records) by_job[NameIn(record.key, prefix)].push_back(std::move(record));
  }
  v1::ListResultsResponse response;
  PageBudget budget(0);
  for (auto job = by_job.lower_bound(request.page_token()); job != by_job.end(); ++job) {
    if (budget.IsFull()) {
      response.set_next_page_token(job->first);
      break;
    }
    v1::StoredResults& listed = *response.add_results();
    listed.set_job_id(job->first);
    for (const Record& record : job->second) {
      CLEAVE_ASSIGN_OR_RETURN(const int64_t bytes, snapshot.Bytes(record));
      listed.set_stored_bytes(listed.stored_bytes() + bytes);
    }
    budget.Take(listed.ByteSizeLong());
  }
  return response;
}

}  // namespace cleave::store
