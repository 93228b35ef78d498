# Figures for Markdown tables.

def row: "| " + (map(tostring) | join(" | ")) + " |";

# Three significant digits, or a whole number.
def figure:
  if . == 0 or fabs >= 100 then round
  else pow(10; 2 - (fabs | log10 | floor)) as $scale | (. * $scale | round) / $scale
  end;

def seconds: if . < 1 then "\(. * 1000 | figure) ms" else "\(figure) s" end;

def code: "`\(.)`";

def met(condition): if condition then "met" else "**missed**" end;

def median: sort | (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2;

def hundredths: if . >= 10 then round else (. * 100 | round) as $n | "\($n / 100 | floor).\("\($n % 100 + 100)"[1:])" end;

# The text of a figure, marked if it misses its target.
def judged(condition): if condition then . else "**\(.) missed**" end;

# Of a variant in the JSON of `nagle measure`.
def speedup:
  if .verdict == "baseline" or .verdict == "failed" then .verdict
  else .speedup as $s
    | "\($s.ratio | figure)×" + (if $s.low and $s.high then " (\($s.low | figure) to \($s.high | figure))" else "" end)
      + ", \(.verdict)"
  end;
