# At the default polling rates every step of a workflow waits for the server, and short timers fire up to 1 s late.
history.transferProcessorMaxPollRPS: [{ value: 1000 }]
history.timerProcessorMaxPollRPS: [{ value: 1000 }]
history.visibilityProcessorMaxPollRPS: [{ value: 1000 }]
history.timerProcessorMaxTimeShift: [{ value: 10ms }]
