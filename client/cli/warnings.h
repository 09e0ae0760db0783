// What a command has to say about a result that is likely not what the user meant.

#pragma once

#include <map>
#include <string>
#include <vector>

namespace quantwire::cli {

// Says each sentence once, however many tensors it holds for.
class TensorWarnings {
 public:
  void Add(const std::string& tensor, const std::string& sentence) {
    tensors_[sentence].push_back(tensor);
  }

  // As `tensor "a" and 3 more: SENTENCE`.
  void AppendTo(std::vector<std::string>& warnings) const;

 private:
  std::map<std::string, std::vector<std::string>> tensors_;
};

// Prints each to standard error. A command also lists them in its JSON, under "warnings".
void PrintWarnings(const std::vector<std::string>& warnings);

}  // namespace quantwire::cli
