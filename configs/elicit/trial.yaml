question: >
  You are planning a trial of a new drug for high blood pressure.
  Which of these two outcomes is more plausible?
variables:
  - name: effect
    description: Mean fall in systolic pressure, beyond placebo
    unit: mmHg
    range: [-5, 25]
  - name: spread
    description: Standard deviation of that fall between patients
    unit: mmHg
    range: [3, 40]
    scale: log
  - name: dropout
    description: Patients who leave the trial early
    unit: "%"
    range: [0, 40]
