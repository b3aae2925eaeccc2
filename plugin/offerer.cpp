#include "plugin/offerer.hpp"

#include "core/holdings/node_records.hpp"
#include "core/sys/error.hpp"
#include "core/sys/json.hpp"
#include "core/sys/text.hpp"

namespace rocport::plugin {
namespace {

void tell(LogOnce& log, const std::string& trouble, const char* outcome) {
  if (trouble.empty()) log.clear();
  if (!trouble.empty()) log.say(trouble + outcome);
}

}  // namespace

Offerer::Offerer(const PluginOptions& options, GrantLog& grants)
    : options_(options),
      grants_(grants),
      monitor_(options.paths),
      spec_(options.paths, options.cdi_spec, options.hook_path),
      lock_(options.paths, KubernetesApi::device_plugin),
      pod_grants_(options.paths, KubernetesApi::device_plugin),
      evidence_(options) {}

void Offerer::follow_modes() {
  // Recorded, so that a restart in the midst of a change does not take the other cards off offer.
  const std::string record = options_.paths.node_records() + "/offered-mode";
  if (single_mode_.empty()) single_mode_ = text_member(read_node_record(record), "mode");
  if (const std::string mode = choose_single_mode(*node_, single_mode_); mode != single_mode_) {
    single_mode_ = mode;
    write_node_record(record, dump_json({{"mode", mode}}));
  }
  std::set<std::string> cards;
  for (const node::GpuStatus& each : node_->gpus) {
    if (!each.is_offered() || !is_in_other_mode(each, single_mode_)) continue;
    cards.insert(fmt::format("{} in {}", each.gpu.pci_address, each.gpu.card->mode()));
  }
  const std::string others = first_few({cards.begin(), cards.end()});
  tell(other_modes_, cards.empty() ? "" : fmt::format("offering the cards in {}, and not {}", single_mode_, others),
       "; split them alike, or use --resource_naming_strategy=mixed");
}

void Offerer::refresh() {
  const bool is_first = !std::exchange(node_, monitor_.refresh());
  if (!node_->settings) fail("{}", node_->settings_trouble);
  tell(inventory_trouble_, node_->inventory_trouble, "; trying again");
  tell(settings_trouble_, node_->settings_trouble, "; the earlier settings stay in force");
  wanted_.clear();
  try {
    if (!node_->uses_dra()) {
      if (options_.naming == Naming::single) follow_modes();
      wanted_ = offer_resources(*node_, options_.naming, single_mode_);
    }
    offer_trouble_.clear();
  } catch (const Error& error) {
    if (is_first) throw;
    offer_trouble_.say(fmt::format("offering nothing: {}", error.what()));
  }
  try {
    // Also while standing by, since the containers of earlier pods can restart.
    if (options_.handover == Handover::cdi && node_->inventory_trouble.empty()) {
      spec_.keep(node_->inventory, *node_->settings);
    }
    spec_trouble_.clear();
  } catch (const Error& error) {
    spec_trouble_.say(fmt::format("offering nothing without a CDI spec: {}", error.what()));
    wanted_.clear();
  }
}

std::string Offerer::why_stand_by() {
  if (node_->uses_dra()) return "the settings say kubernetes = \"dra\"";
  bool is_ours = false;
  try {
    is_ours = lock_.hold();
    lock_trouble_.clear();
  } catch (const Error& error) {
    // A pod from a manifest of the operator's own may lack the folder.
    lock_trouble_.say(fmt::format("{}; rocport-dra cannot tell that this plugin runs", error.what()));
    is_ours = !lock_.is_held_elsewhere(KubernetesApi::dra);
  }
  return is_ours ? "" : "rocport-dra offers this node's GPUs";
}

void Offerer::log_waits(const Waits& waits) {
  for (const auto& [gpu, holder] : waits.holders) {
    if (std::exchange(logged_waits_[gpu], holder) != holder) log_event("{} waits until it is free: {}", gpu, holder);
  }
  std::erase_if(logged_waits_, [&](const auto& each) {
    if (waits.holders.contains(each.first)) return false;
    log_event("{} waits no longer", each.first);
    return true;
  });
  tell(kubelet_trouble_, waits.holders.empty() ? "" : evidence_.silence(),
       "; meanwhile a GPU may wait for a pod that has ended");
}

Offer Offerer::take() {
  Offer offer{.standing_by = why_stand_by()};
  if (offer.standing_by.empty()) {
    offer.resources = wanted_;
    if (standing_by_.clear()) log_line("standing by no longer");
  } else {
    standing_by_.say("standing by: " + offer.standing_by);
  }
  grants_.allow_only(offer.resources);
  // The driver learns of our grants from the kubelet.
  if (!offer.standing_by.empty() && grants_.is_settled()) lock_.release();

  const Evidence& evidence = evidence_.read(grants_);
  offer.has_other_pods = evidence.listing && std::exchange(pods_, evidence.listing->pods) != evidence.listing->pods;
  const Holds holds = holds_.update(evidence);
  offer.waits = hold_back(offer.resources, *node_, options_.naming, holds);
  pod_grants_.publish(*node_, holders_by_card(*node_, holds));
  log_waits(offer.waits);
  const bool is_wanted = !node_->uses_dra();
  offer.is_in_flux = !offer.waits.holders.empty() || (is_wanted ? !offer.standing_by.empty() : lock_.is_held());
  return offer;
}

}  // namespace rocport::plugin
