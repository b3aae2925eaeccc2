#pragma once

#include <string>
#include <vector>

// The container of `rocport doctor --run`. Its image is this very program, so no registry is needed.
namespace rocport::cli {

// A folder that holds the image as rootfs/, and is removed with this object.
class TrialImage {
 public:
  // `parent` must allow programs to run.
  explicit TrialImage(const std::string& parent);
  TrialImage(const TrialImage&) = delete;
  TrialImage& operator=(const TrialImage&) = delete;
  ~TrialImage();

  const std::string& folder() const { return folder_; }
  // Unique, and fit for a container or an image.
  std::string name() const;

  // What `docker run` needs to start this program in someone else's image: a volume and an entrypoint; and then the
  // first words of the command.
  std::vector<std::string> visiting_options() const;
  std::vector<std::string> visiting_command() const;

  // Both are made on request: an archive for engines to import, and an OCI config.json that asks for `gpus`.
  std::string archive() const;
  std::string write_config(const std::string& gpus, const std::vector<std::string>& nodes) const;

 private:
  void copy_ourselves(const std::string& root);

  std::string folder_;
  // In the image. Empty for a static program.
  std::string loader_;
  std::string libraries_ = "/lib";
};

constexpr unsigned kNobody = 65534;

// What the container runs to try `nodes`.
std::vector<std::string> probe_command(const std::vector<std::string>& nodes);

// What that command prints, a line for each: its uid, 1 if it has ROCm, and each node's errno, 0 if it opens; then the
// container's report, if that is wanted.
std::string probe_nodes(const std::vector<std::string>& nodes, bool with_report);

}  // namespace rocport::cli
