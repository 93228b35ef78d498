# What matrix.sh concludes from one cell's runs so far: an array of {policy, seconds, cut}, and {late} for each
# run in which the lab warned.
include "table";

def variants:
  map(select(.policy)) | group_by(.policy)
  | map({policy: .[0].policy, runs: map(.seconds), median: (map(.seconds) | median), cut: any(.[]; .cut)});
def variant($policy): variants[] | select(.policy == $policy);
# Doing nothing is a fixed policy too.
def fixed: variants | map(select(.policy != "auto")) | sort_by(.cut, .median);

# A fixed policy is cut short once it is plainly behind another. No library gets longer, since its time is shown.
def patience: fixed[0].median * 1.25 + 0.05;
def patience_without_library: [variant("auto").median * 2, 5] | max;

# Who runs again: `auto`, the best of the rest, and no library unless that is far behind.
def contenders:
  variant("auto") as $auto
  | [$auto, fixed[0], (variant("none") | select(.median < $auto.median * 1.5))] | map(select(.cut | not).policy)
  | unique[];

# Welch's test at 95%, on the logarithms. The critical value is a series in 1/df, within 5% from df = 2.
def differs($other):
  def moments: map(log) | length as $n | (add / $n) as $mean
    | {$n, $mean, error: ((map(pow(. - $mean; 2)) | add) / ($n - 1) / $n)};
  if ([., $other] | map(length) | min) < 2 then true
  else moments as $a | ($other | moments) as $b | ($a.error + $b.error) as $error
    | (pow($error; 2) / (pow($a.error; 2) / ($a.n - 1) + pow($b.error; 2) / ($b.n - 1))) as $df
    | ($a.mean - $b.mean | fabs) > (1.96 + 2.372 / $df + 2.823 / pow($df; 2) + 2.556 / pow($df; 3)) * ($error | sqrt)
  end;

def verdict:
  variant("auto") as $auto | variant("none") as $none
  | if $auto.cut or $auto.median > fixed[0].median * 1.10 then "**missed**"
    elif $auto.median <= $none.median * 1.03 then "met"
    elif $auto.runs | differs($none.runs) then "**missed**"
    else "met: not distinguishable" end;

def result($link; $work):
  def time: (if .cut then "> " else "" end) + (.median | seconds);
  variant("auto") as $auto | variant("none") as $none | fixed[0] as $best
  | def ratio: (if .cut then "< " else "" end) + "\($auto.median / .median * 100 | round / 100)";
    [$link, $work, ($none | time), ($best.policy | if . == "none" then . else code end), ($best | time), ($auto | time),
     ($best | ratio), ($none | ratio),
     verdict + (if (map(select(.late)) | length) * 2 > (map(select(.policy)) | length) then " †" else "" end)]
  | row;
