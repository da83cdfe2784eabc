#include "traces/calibrate/solve.h"

#include "traces/job/store.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SMALL 0.03
#define PROBE 0.05 /* wide, since the model is made of maxima and has corners */
#define LONGEST_STEP 1.0

/* The normal equations: each row ends with its right-hand side. */
struct equations {
    double rows[SOLVE_MAX_UNKNOWNS][SOLVE_MAX_UNKNOWNS + 1];
};

double solve_cost(const double *residuals, size_t count)
{
    double cost = 0;
    for (size_t i = 0; i < count; i++)
        cost += hypot(residuals[i], SMALL) - SMALL;
    return cost;
}

static void linearise(const struct problem *problem, double *unknowns, const double *residuals,
                      struct equations *equations)
{
    size_t n = problem->unknown_count, m = problem->residual_count;
    double *slopes = store_zeroed((n + 1) * m, sizeof *slopes);
    for (size_t j = 0; j < n; j++) {
        unknowns[j] += PROBE;
        problem->evaluate(problem->context, unknowns, &slopes[j * m]);
        unknowns[j] -= PROBE;
        for (size_t i = 0; i < m; i++)
            slopes[j * m + i] = (slopes[j * m + i] - residuals[i]) / PROBE;
    }
    for (size_t i = 0; i < m; i++)
        slopes[n * m + i] = -residuals[i];
    *equations = (struct equations){0};
    for (size_t i = 0; i < m; i++) {
        double weight = 1 / hypot(residuals[i], SMALL);
        for (size_t j = 0; j < n; j++)
            for (size_t k = 0; k <= n; k++)
                equations->rows[j][k] += weight * slopes[j * m + i] * slopes[k * m + i];
    }
    free(slopes);
}

/* The damped matrix is positive definite, so elimination needs no pivoting. */
static void take_step(struct equations equations, size_t n, double damping, const double *from,
                      double *to)
{
    for (size_t j = 0; j < n; j++)
        equations.rows[j][j] += damping;
    for (size_t j = 0; j < n; j++)
        for (size_t other = 0; other < n; other++) {
            double factor = other == j ? 0 : equations.rows[other][j] / equations.rows[j][j];
            for (size_t k = j; k <= n; k++)
                equations.rows[other][k] -= factor * equations.rows[j][k];
        }
    for (size_t j = 0; j < n; j++)
        to[j] = from[j] + fmax(-LONGEST_STEP,
                               fmin(equations.rows[j][n] / equations.rows[j][j], LONGEST_STEP));
}

double solve(const struct problem *problem, double *unknowns, int rounds)
{
    size_t n = problem->unknown_count, m = problem->residual_count;
    double *residuals = store_zeroed(m, sizeof *residuals), *tried = store_zeroed(m, sizeof *tried);
    problem->evaluate(problem->context, unknowns, residuals);
    double cost = solve_cost(residuals, m), damping = 0.3, gain = INFINITY;
    for (int round = 0; round < rounds && gain > 0.002 * cost; round++) {
        struct equations equations;
        linearise(problem, unknowns, residuals, &equations);
        gain = 0;
        for (int attempt = 0; attempt < 5 && gain <= 0; attempt++) {
            double next[SOLVE_MAX_UNKNOWNS];
            take_step(equations, n, damping, unknowns, next);
            problem->evaluate(problem->context, next, tried);
            gain = cost - solve_cost(tried, m);
            damping *= gain > 0 ? 0.3 : 6;
            if (gain > 0) {
                cost -= gain;
                memcpy(unknowns, next, n * sizeof *next);
                memcpy(residuals, tried, m * sizeof *tried);
            }
        }
    }
    free(residuals);
    free(tried);
    return cost;
}
