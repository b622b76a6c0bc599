"""Classify the Wisconsin breast cancer table, on a GPU if there is one."""

from collections import Counter

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from gpuboost import GPUBoostClassifier

table = load_breast_cancer()
labels = table.target_names[table.target]
X_train, X_test, y_train, y_test = train_test_split(
    table.data, labels, stratify=labels, random_state=0
)

model = GPUBoostClassifier(device="auto", random_state=0).fit(X_train, y_train)

rounds = Counter(type(model.base_learners_[i]).__name__ for i in model.history_["learner_index"])
print(f"Trained on {model.device_}. Rounds: {dict(rounds)}")
print(f"Test accuracy: {model.score(X_test, y_test):.3f}")
model.evaluate(X_test, y_test)
