# What matrix.sh prints, from an array of runs {link, work, variant, seconds, cut, late} in the order of their rounds.
include "table";

def distinct(field): reduce (.[] | field) as $value ([]; if index([$value]) then . else . + [$value] end);
def of($variant): map(select(.variant == $variant));
def median_time: map(.seconds) | median;
def was_cut: any(.[]; .cut);

def times:
  "\(.[0].link) \(.[0].work): "
  + (group_by(.variant) | map("\(.[0].variant) \(if was_cut then "> " else "" end)\(median_time | seconds)") | join(", "));

def fastest_policy:
  map(select(.variant | IN("plain", "auto", "bare", "other") | not)) | group_by(.variant) | min_by(median_time) // [];

# The median of the rounds' ratios. A run that was cut short gives only a bound, and `runs` must finish.
def speed(runs; baseline; $least):
  ([runs, baseline] | transpose | map(.[1].seconds / .[0].seconds)) as $ratios | ($ratios | median) as $ratio
  | (runs | was_cut) as $failed
  | (if $failed then "< " elif baseline | was_cut then "> " else "" end) + "\($ratio | hundredths)"
    + (if ($ratios | min) < $least and ($ratios | max) >= $least then " ?" else "" end)
    + (if (map(select(.late)) | length) * 2 > length then " †" else "" end)
  | judged($ratio >= $least and ($failed | not));

def table($title; runs; baseline; $least):
  distinct(.link) as $links
  | [distinct(.work)[] as $work | map(select(.work == $work)) | select((runs | length) > 0 and (baseline | length) > 0)
     | [($work | code), ($links[] as $link | map(select(.link == $link)) | speed(runs; baseline; $least))]]
  | select(length > 0)
  | (["\($title), ≥ \($least)", ($links[] | code)] | row, (map("---") | row)), (.[] | row), "";

def tables:
  table("`auto`'s speed beside no library"; of("auto"); of("plain"); 0.97),
  table("speed with no policy beside `auto`"; of("bare"); of("auto"); 0.91),
  table("`auto`'s speed beside the other build's"; of("auto"); of("other"); 0.87),
  table("`auto`'s speed beside the fastest policy"; of("auto"); fastest_policy; 0.91);
