#include "client/models/loader_names.h"

#include "absl/strings/str_replace.h"
#include "client/models/words.h"

namespace quantwire::models {
namespace {

struct Renames {
  const char* model_types;
  // Pairs of words, applied in order: a part of a name and what it becomes. ^ is the name's start.
  const char* pairs;
};

constexpr Renames kRenames[] = {
    {"vit vit_mae vit_msn vivit deit beit ijepa pixio audio-spectrogram-transformer",
     "encoder.layer. layers. attention.query q_proj attention.key k_proj attention.value v_proj "
     "attention.output.dense attention.o_proj intermediate.dense mlp.fc1 output.dense mlp.fc2"},
    {"llava llava_next llava_next_video llava_onevision vipllava gemma3 paligemma aya_vision "
     "got_ocr2 internvl mistral3 mllama fuyu qwen2_audio voxtral voxtral_realtime audioflamingo3 "
     "glmasr musicflamingo",
     "^language_model.model. ^model.language_model. vision_tower.vision_model. vision_tower. "
     "^vision_ ^model.vision_ ^audio_tower ^model.audio_tower ^multi_modal ^model.multi_modal"},
    {"qwen2_vl qwen2_5_vl", "^model.layers. ^model.language_model.layers. ^visual. ^model.visual."},
};

// Their linear layers get other names, by rules that are not above.
constexpr char kOtherwiseRenamed[] =
    "altclip aria axk2 bailing_hybrid cohere_asr colqwen2 conditional_detr cosmos3_* d_fine "
    "deepseek_ocr2 deepseek_v4 deformable_detr detr dinov2* emu3 ernie4_5_vl_moe gemma4_unified "
    "glm5_next* gradium_phonon_tts granite_speech* gte hrm_text hunyuan_vl hy_v[34] "
    "hyperclovax_vision_v2 inkling_mm_model jina_embeddings_v3 kimi_k25 kimi_linear laguna lw_detr "
    "maskformer mimi* minimax_m3_vl molmo2* nemotron_h_omni nomic_bert paddleocr_vl pi0 "
    "pp_doclayout_* qianfan_ocr qwen2_5_omni* qwen3_omni_moe* radio rf_detr rt_detr* sam3_tracker* "
    "sapiens2 segformer shieldgemma2 step3p* swin t5gemma2* timesfm2_5 tipsv2* unlimited_ocr "
    "vibevoice_asr video_llava";

constexpr char kMergingExperts[] =
    "afmoe axk[12] bailing_hybrid beam cohere2_moe deepseek_* dots1 ernie4_5_moe exaone_moe "
    "flex_olmo flint glm4_moe* glm4v_moe glm5_next* glm_moe_dsa hunyuan_v1_moe hy_v3 jamba "
    "kimi_k25 kimi_linear kolibri1 laguna lfm2_moe longcat_flash mellum mimo_v2_flash minimax* "
    "mixtral nemotron_h olmoe phimoe qwen2_moe qwen3_5_moe* qwen3_moe qwen3_next qwen3_omni_moe* "
    "qwen4_exp_text solar_open";

}  // namespace

std::optional<std::string> LoadedName(const std::string& layer, const Architecture& architecture) {
  if (MatchesOneOf(architecture.model_type, kOtherwiseRenamed)) return std::nullopt;
  for (const auto& [model_types, pairs] : kRenames) {
    if (!IsOneOf(architecture.model_type, model_types)) continue;
    const std::vector<std::string> words = Words(pairs);
    std::string name = "^" + layer;
    for (size_t i = 0; i < words.size(); i += 2) {
      absl::StrReplaceAll({{words[i], words[i + 1]}}, &name);
    }
    return name.substr(1);
  }
  return layer;
}

bool MergesExperts(const Architecture& architecture) {
  return MatchesOneOf(architecture.model_type, kMergingExperts) ||
         MatchesOneOf(architecture.text_model_type, kMergingExperts);
}

}  // namespace quantwire::models
