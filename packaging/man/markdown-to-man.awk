# Turns pages of docs/ into one manual page.
# usage: awk -v name=nagle -v section=1 -v summary=... -v version=... -v docs=DIRECTORY -f markdown-to-man.awk FILE...
#
# The first file's title becomes DESCRIPTION, or SYNOPSIS in section 1, and its headings become sections. Each further
# file is one section.
# It knows paragraphs, lists, fenced code, simple tables, code spans, emphasis and links. A table's row becomes a
# tagged paragraph, which still reads well in a narrow terminal.

function escaped(text, literal,    out, at, letter) {
  for (at = 1; at <= length(text); at++) {
    letter = substr(text, at, 1)
    out = out ((letter in always) ? always[letter] : (literal && letter in typed) ? typed[letter] : letter)
  }
  return out
}

function link(label, target) {
  label = inline(label)
  sub(/#.*/, "", target)
  if (target == "") return label
  if (target ~ /:/) return label " (\\%" escaped(target, 1) ")"
  if (target ~ /^\.\.\/\.\.\// || (target ~ /^\.\.\// && FILENAME !~ /\/commands\//)) return label
  if (!sub(/^\.\.\//, "", target) && FILENAME ~ /\/commands\//) target = "commands/" target
  if (target ~ /^commands\//) return name == "nagle" ? label : label " in \\fBnagle\\fR(1)"
  if (target == "policy.md") return label " in \\fBnagle.conf\\fR(5)"
  if (target == "library.md") return label " in \\fBlibnagle\\fR(7)"
  return label " (\\%\\fI" escaped(docs "/" target, 1) "\\fR)"
}

function inline(text,    out, span) {
  while (match(text, /`[^`]+`|\*\*[^*]+\*\*|\*[^* `][^*`]*\*|!?\[[^]]+\]\([^)]+\)/)) {
    out = out escaped(substr(text, 1, RSTART - 1))
    span = substr(text, RSTART, RLENGTH)
    text = substr(text, RSTART + RLENGTH)
    if (span ~ /^`/) {
      out = out "\\fB" escaped(substr(span, 2, length(span) - 2), 1) "\\fR"
    } else if (span ~ /^\*/) {
      gsub(/^\*+|\*+$|`/, "", span)
      out = out "\\fI" escaped(span) "\\fR"
    } else if (span ~ /^\[/) {
      match(span, /\]\(/)
      out = out link(substr(span, 2, RSTART - 2), substr(span, RSTART + 2, length(span) - RSTART - 2))
    }
  }
  return out escaped(text)
}

# A line that starts with a dot or an apostrophe would be read as a request.
function put(text) {
  print (text ~ /^[.']/ ? "\\&" : "") text
}

function request(text) {
  if (paragraph != "") put(inline(paragraph))
  paragraph = ""
  if (text != "") print text
}

function heading(macro, text) {
  gsub(/[`"]/, "", text)
  request(macro " \"" escaped(macro == ".SH" ? toupper(text) : text, 1) "\"")
}

function row(line,    cells, count, at) {
  gsub(/\\\|/, SUBSEP, line)
  gsub(/^\| *| *\|$/, "", line)
  count = split(line, cells, / *\| */)
  for (at = 1; at <= count; at++) gsub(SUBSEP, "|", cells[at])
  if (++rows == 1) for (at = 1; at <= count; at++) columns[at] = cells[at]
  if (rows <= 2) return
  request(".TP")
  put(inline(cells[1]))
  for (at = 2; at <= count; at++) {
    if (cells[at] == "") continue
    if (at > 2) print ".br"
    put(inline((count > 2 && columns[at] != "" ? "*" columns[at] ":* " : "") cells[at]))
  }
}

BEGIN {
  always["\\"] = "\\e"
  typed["-"] = "\\-"; typed["'"] = "\\(aq"; typed["`"] = "\\(ga"; typed["~"] = "\\(ti"; typed["^"] = "\\(ha"
  printf ".TH %s %s \"\" \"libnagle %s\"\n", toupper(name), section, version
  print ".nr HY 0\n.nh\n.ds AD l\n.ad l"  # a hyphen at the end of a line would seem part of a path or a key
  printf ".SH NAME\n%s \\- %s\n", name, summary
}

FNR == 1 { files++ }
!/^\|/ { rows = 0 }

/^ *```/ {
  request(code ? ".EE\n.RE" : ".IP \"\" 0\n.RS 4\n.EX")
  code = !code
  next
}
code { put(escaped($0, 1)); next }
/^ *$/ || /^<!--.*-->$/ { request(""); next }
/^# / { heading(".SH", files > 1 ? substr($0, 3) : section == 1 ? "synopsis" : "description"); next }
/^## / { heading(files == 1 ? ".SH" : ".SS", substr($0, 4)); next }
/^###+ / { sub(/^#+ /, ""); heading(".SS", $0); next }
/^\|/ { row($0); next }
/^ *[-*] / { request(".IP \\(bu 2"); sub(/^ *[-*] +/, ""); paragraph = $0; next }
/^[0-9]+\. / { request(".IP " $1 " 4"); sub(/^[0-9]+\. +/, ""); paragraph = $0; next }
{
  sub(/^ +/, "")
  if (paragraph == "") print ".PP"
  paragraph = paragraph (paragraph == "" ? "" : " ") $0
}

END {
  heading(".SH", "see also")
  count = split("nagle (1),nagle.conf (5),libnagle (7),tcp (7),ld.so (8)", pages, ",")
  for (at = 1; at <= count; at++) if (index(pages[at], name " ") != 1) print ".BR " pages[at] (at < count ? "," : "")
}
