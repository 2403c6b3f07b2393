// The likeliest labels for CTC logits, found greedily or by beam search.

#include "ops/sequence/ctc.h"
#include "ops/sparse/sparse_tensor.h"

namespace runnel {
namespace {

using Labels = std::vector<int64_t>;

// The outputs are the indices of each path, their values, their shapes, and the scores.
int PathCount(const NodeContext& node) { return (node.num_outputs() - 1) / 3; }

void DecoderShape(ShapeContext& c) {
  const int paths = PathCount(c);
  for (int path = 0; path < paths; ++path) SetSparseOutput(c, {.rank = 2}, path, paths);
  c.set_output(3 * paths, {LogitsShape(c, 1)[1], paths});
}

void EmitPath(KernelContext& k, int path, const std::vector<Labels>& sequences) {
  Positions coordinates;
  Labels values;
  int64_t longest = 0;
  for (int64_t sequence = 0; sequence < sequences.size(); ++sequence) {
    const Labels& labels = sequences[sequence];
    for (int64_t i = 0; i < labels.size(); ++i) coordinates.insert(coordinates.end(), {sequence, i});
    values.insert(values.end(), labels.begin(), labels.end());
    longest = std::max(longest, std::ssize(labels));
  }
  SparseTensor(IndexMatrix(coordinates, std::ssize(values), 2), IntVector(values, DT_INT64),
               ShapeVector({std::ssize(sequences), longest}))
      .Emit(k, path, PathCount(k));
}

void GreedyDecoder(KernelContext& k) {
  const CtcLogits logits(k.input(0), k.input(1));
  const int64_t blank_index = k.attrs().Int("blank_index");
  const int64_t blank = blank_index < 0 ? blank_index + logits.classes() : blank_index;
  Require(blank >= 0 && blank < logits.classes(), "blank_index {} is not one of the {} classes", blank_index,
          logits.classes());
  const bool merge_repeated = k.attrs().Bool("merge_repeated");
  std::vector<Labels> decoded(logits.batch());
  Tensor scores = Zeros(DT_DOUBLE, {logits.batch()});
  logits.ForEachSequence(k.pool(), 2, [&](int64_t sequence) {
    std::vector<double> row(logits.classes());
    int64_t previous = blank;
    for (int64_t step = 0; step < logits.length(sequence); ++step) {
      logits.Read(sequence, step, row.data());
      const int64_t best = std::max_element(row.begin(), row.end()) - row.begin();
      scores.base<double>()[sequence] -= row[best];
      if (best != blank && !(merge_repeated && best == previous)) decoded[sequence].push_back(best);
      previous = best;
    }
  });
  EmitPath(k, 0, decoded);
  CastElements(scores, k.output(3));
}

// Prefix beam search over one sequence, with the last class as the blank.
class BeamSearch {
 public:
  BeamSearch(int64_t width, int64_t classes) : width_(width), child_of_label_(classes - 1, kNone) {
    prefixes_.push_back({.now = {.total = 0, .blank = 0}});
  }

  void Step(const std::vector<double>& log_probabilities) {
    const std::vector<int> previous = Ranked();
    for (const int id : previous) prefixes_[id].before = prefixes_[id].now;
    for (const int id : previous) Continue(prefixes_[id], log_probabilities);
    std::make_heap(beam_.begin(), beam_.end(), Likelier{this});
    for (const int id : previous) {
      if (Qualifies(prefixes_[id].before.total)) Extend(id, log_probabilities);
    }
  }

  // The prefixes in the beam, likeliest first.
  std::vector<int> Ranked() const {
    std::vector<int> ranked = beam_;
    std::sort(ranked.begin(), ranked.end(), Likelier{this});
    return ranked;
  }
  double ScoreOf(int id) const { return prefixes_[id].now.total; }
  Labels LabelsOf(int id) const {
    Labels labels;
    for (; prefixes_[id].parent != kNone; id = prefixes_[id].parent) labels.push_back(prefixes_[id].label);
    return {labels.rbegin(), labels.rend()};
  }

 private:
  static constexpr int kNone = -1;

  // Log-probabilities of the paths that spell a prefix, and of those among them that end in a blank or in its label.
  struct Score {
    double total = kLogZero;
    double blank = kLogZero;
    double label = kLogZero;
  };
  struct Prefix {
    int parent = kNone;
    int64_t label = kNone;
    Score before;
    Score now;
    std::vector<int> children;

    bool InBeam() const { return now.total != kLogZero; }
    // A repeated label counts twice only with a blank in between.
    double Towards(int64_t next) const { return next == label ? before.blank : before.total; }
  };
  struct Likelier {
    const BeamSearch* search;
    bool operator()(int a, int b) const { return search->ScoreOf(a) > search->ScoreOf(b); }
  };

  bool Qualifies(double score) const {
    return score > kLogZero && (beam_.size() < width_ || score > ScoreOf(beam_.front()));
  }

  void Continue(Prefix& prefix, const std::vector<double>& log_probabilities) {
    Score& now = prefix.now;
    if (prefix.parent != kNone) {
      const Prefix& parent = prefixes_[prefix.parent];
      if (parent.InBeam()) now.label = LogAdd(now.label, parent.Towards(prefix.label));
      now.label += log_probabilities[prefix.label];
    }
    now.blank = prefix.before.total + log_probabilities.back();
    // Scores are sorted, so none may be NaN.
    now.total = std::fmax(LogAdd(now.blank, now.label), kLogZero);
  }

  void Extend(int id, const std::vector<double>& log_probabilities) {
    for (const int child : prefixes_[id].children) child_of_label_[prefixes_[child].label] = child;
    for (int64_t label = 0; label < child_of_label_.size(); ++label) {
      int child = std::exchange(child_of_label_[label], kNone);
      if (child != kNone && prefixes_[child].InBeam()) continue;
      const double score = prefixes_[id].Towards(label) + log_probabilities[label];
      if (!Qualifies(score)) {
        if (child != kNone) prefixes_[child].before = {};
        continue;
      }
      if (child == kNone) {
        child = static_cast<int>(prefixes_.size());
        prefixes_.push_back({.parent = id, .label = label});
        prefixes_[id].children.push_back(child);
      }
      prefixes_[child].now = {.total = score, .label = score};
      Admit(child);
    }
  }

  void Admit(int id) {
    if (beam_.size() == width_) {
      std::pop_heap(beam_.begin(), beam_.end(), Likelier{this});
      prefixes_[beam_.back()].now = {};
      beam_.pop_back();
    }
    beam_.push_back(id);
    std::push_heap(beam_.begin(), beam_.end(), Likelier{this});
  }

  const int64_t width_;
  std::vector<Prefix> prefixes_;
  std::vector<int> beam_ = {0};  // A heap with the least likely on top.
  std::vector<int> child_of_label_;
};

void BeamSearchDecoder(KernelContext& k) {
  const CtcLogits logits(k.input(0), k.input(1));
  const int paths = PathCount(k);
  const int64_t width = k.attrs().Int("beam_width");
  Require(paths <= width, "top_paths {} exceeds beam_width {}", paths, width);
  std::vector<std::vector<Labels>> decoded(paths, std::vector<Labels>(logits.batch()));
  Tensor scores(DT_DOUBLE, {logits.batch(), paths});
  logits.ForEachSequence(k.pool(), 100, [&](int64_t sequence) {
    BeamSearch search(width, logits.classes());
    std::vector<double> row(logits.classes());
    for (int64_t step = 0; step < logits.length(sequence); ++step) {
      logits.ReadLogSoftmax(sequence, step, row.data());
      search.Step(row);
    }
    const std::vector<int> ranked = search.Ranked();
    Require(paths <= ranked.size(), "sequence {} has only {} paths, but top_paths is {}", sequence, ranked.size(),
            paths);
    for (int path = 0; path < paths; ++path) {
      Labels& labels = decoded[path][sequence] = search.LabelsOf(ranked[path]);
      if (k.attrs().Bool("merge_repeated")) labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
      scores.base<double>()[sequence * paths + path] = search.ScoreOf(ranked[path]);
    }
  });
  for (int path = 0; path < paths; ++path) EmitPath(k, path, decoded[path]);
  CastElements(scores, k.output(3 * paths));
}

const OpRecord kOps[] = {
    {.name = "CTCGreedyDecoder", .shape = DecoderShape, .run = GreedyDecoder, .gradient = ZeroGradient},
    {.name = "CTCBeamSearchDecoder", .shape = DecoderShape, .run = BeamSearchDecoder, .gradient = ZeroGradient},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
