#pragma once

// The building blocks of Cleave's HTML pages: a job's report, a study's and a sweep's. Each page is
// one self-contained file, without scripts or links to other files.

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/files/text.h"

namespace cleave {

// Makes a user's text safe in an element or in a double-quoted attribute.
inline std::string Escaped(std::string_view text) {
  return absl::StrReplaceAll(Printable(text),
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

// Lines of plain text, such as a job file.
inline std::string Preformatted(std::string_view text) {
  std::string html = "<pre>";
  for (const std::string_view line : absl::StrSplit(text, '\n')) html += Escaped(line) + "\n";
  return html + "</pre>\n";
}

// The page up to and including its heading. `title` is plain text, and `own_style` is CSS that
// follows the shared rules.
inline std::string PageStart(std::string_view title, std::string_view own_style) {
  constexpr char kStyle[] = R"(
:root { color-scheme: light dark; --bar: #8aa4c2; --best: #1b8a5a; --rule: #8884; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 76rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; overflow-wrap: anywhere; }
h2 { font-size: 1.15rem; margin-top: 2rem; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .3rem .5rem; border-bottom: 1px solid var(--rule); text-align: right; }
.charts { display: grid; gap: 1.5rem 2.5rem; grid-template-columns: repeat(auto-fit, minmax(min(30rem, 100%), 1fr)); }
figure { margin: 0; }
figcaption { font-weight: 600; margin-bottom: .3rem; }
svg { width: 100%; font-size: 12px; fill: currentColor; }
rect { fill: var(--bar); })";
  return absl::StrCat("<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n",
                      "<meta name=\"viewport\" content=\"width=device-width\">\n<title>",
                      Escaped(title), "</title>\n<style>", kStyle, own_style, "</style>\n<h1>",
                      Escaped(title), "</h1>\n");
}

// `caption` is plain text, and `body` is HTML.
inline std::string Figure(std::string_view caption, std::string_view body) {
  return absl::StrCat("<figure><figcaption>", Escaped(caption), "</figcaption>", body,
                      "</figure>\n");
}

// A heading over a grid of figures, or nothing if there are none. Both arguments are HTML.
inline std::string Section(std::string_view heading, std::string_view figures) {
  if (figures.empty()) return "";
  return absl::StrCat("<h2>", heading, "</h2>\n<div class=\"charts\">\n", figures, "</div>\n");
}

}  // namespace cleave
