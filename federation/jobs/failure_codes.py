"""The retryable failure codes, and the explanation of each code for coordinators."""

from federation.protocol import FailureCode

RETRYABLE_FAILURE_CODES = {
    FailureCode.OUT_OF_MEMORY,
    FailureCode.DISK_FULL,
    FailureCode.OPT_OUTS_UNREADABLE,
    FailureCode.REFUSED,
    FailureCode.ENGINE_FAILED,
    FailureCode.UNEXPECTED,
}

FAILURE_EXPLANATIONS = {
    FailureCode.IMAGES_GONE: (
        "{hospital} cannot find its images. Its IT should check the images folder; "
        "if images were removed on purpose, index again and freeze a new dataset."
    ),
    FailureCode.LABELS_UNREADABLE: (
        "{hospital} cannot read its label table. `mammofed labels FILE` shows its IT why."
    ),
    FailureCode.TOO_FEW_PATIENTS: (
        "{hospital} refused a split with fewer patients than its minimum. "
        "Freeze a dataset with larger splits."
    ),
    FailureCode.PIPELINE_MISMATCH: (
        "{hospital} cleans images with another version of the pipeline than this dataset's. "
        "Bring it and the hub to the same mammofed release, then freeze again."
    ),
    FailureCode.DIVERGED: "The loss is not finite at {hospital}. Use a lower learning rate.",
    FailureCode.OUT_OF_MEMORY: "{hospital} ran out of memory. Use a smaller batch size.",
    FailureCode.DISK_FULL: "{hospital} has no disk space left. Its IT must free some.",
    FailureCode.OPT_OUTS_UNREADABLE: (
        "{hospital} cannot read its list of patients who opted out, so it sends nothing. "
        "`mammofed doctor` shows its IT what to correct."
    ),
    FailureCode.STORE_DAMAGED: (
        "The worker's store at {hospital} is damaged. `mammofed doctor` shows its IT what to do."
    ),
    FailureCode.TOO_LARGE: (
        "The weights from {hospital} were refused as too large for this model. "
        "Its IT should check that it runs the hub's mammofed release."
    ),
    FailureCode.REFUSED: (
        "The hub refused what {hospital} sent, as damaged or not what was asked for. "
        "Its IT should check its network, and that it runs the hub's mammofed release."
    ),
    FailureCode.HUB_FILE_DAMAGED: (
        "The hub's own copy of a model or manifest for {hospital} is missing or damaged. "
        "The hub needs that file from a backup."
    ),
    FailureCode.NOT_ACCEPTED: (
        "By its own record, {hospital} has not accepted this work. "
        "Its steward must leave the study and accept it again."
    ),
    FailureCode.ENGINE_MISSING: "{hospital} does not have this engine. Its IT must add it.",
    FailureCode.ENGINE_FAILED: (
        "The engine at {hospital} failed or died. Its IT can test it with `mammofed engine check`."
    ),
    FailureCode.ENGINE_HUNG: (
        "The engine at {hospital} ran out of time and was stopped. If it is only slow, its IT can "
        "add it again with a longer `--timeout`."
    ),
    FailureCode.KEPT_DYING: (
        "The worker at {hospital} died each time it tried this, perhaps for lack of memory. "
        "Use a smaller batch size."
    ),
    FailureCode.UNEXPECTED: "The worker at {hospital} met an error. Ask its IT to look into it.",
}
