from typing import Any

from tsk_edge.estimators.train import train


def fit_table(template: Any, data: Any, scheme: Any) -> Any:
    return template.with_rule_base(train(data, template).rule_base)
