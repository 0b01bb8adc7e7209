// Reads results from a pipe. It needs nlohmann/json.
//
// g++ -o read_results examples/read_results.cpp
// edge-tracker track video.mp4 --box 320,180,56,26 --format jsonl | ./read_results

#include <iostream>
#include <string>

#include <nlohmann/json.hpp>

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    const auto result = nlohmann::json::parse(line);
    if (result["state"] == "tracking") {
      const double x = result["x"], y = result["y"], w = result["w"], h = result["h"];
      std::cout << "target center " << x + w / 2 << ", " << y + h / 2 << std::endl;
    }
  }
}
